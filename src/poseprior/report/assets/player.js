// The skeleton before and after, side by side.

const STEADYING_FRAMES = 6; // on each side, over which the view is averaged

function showPlayer(recording, cursor) {
  const scene = sceneBox(recording);
  const draw = () => {
    const follows = cursor.pose !== undefined && !byId("whole-scene").checked;
    const here = recording.posesAt(cursor.step).flatMap((pose) => poseCorners(recording, pose));
    const box =
      (follows && followingBox(recording, cursor)) || boxAround([...cornersOf(scene), ...here]);
    for (const when of ["before", "after"]) drawView(when, box, recording, cursor);
    listRepairs(recording, cursor);
  };
  byId("whole-scene").checked = false;
  byId("faint-key").hidden = !recording.scores;
  byId("faint-score").textContent = recording.scores?.cutoffs[recording.scores.faint];
  byId("whole-scene").onchange = byId("show-uncertainty").onchange = () => cursor.tell();
  cursor.listen(draw);
}

// Scrolls the pictures and their controls into view, unless they are there already.
function revealPlayer() {
  for (const id of ["repairs-here", "before"]) byId(id).scrollIntoView({ block: "nearest" });
}

function drawView(when, box, recording, cursor) {
  const canvas = byId(when);
  const stage = new Stage(canvas, box);
  const pictures = recording.picturesOf(cursor.step, cursor.pose);
  if (pictures.length) stage.pictures(pictures);
  else stage.grid();
  if (!pictures.length && recording.pictured) stage.text("No picture: see above", 8, 16);
  const poses = recording.posesAt(cursor.step).map((pose) => [pose, recording.points(pose)]);
  for (const [pose, points] of poses) {
    if (when === "after" && byId("show-uncertainty").checked) stage.uncertainty(points);
    stage.skeleton(recording, points, when, { width: pose === cursor.pose ? 2.2 : 1.2 });
    if (when === "before") stage.faults(points);
    else stage.repairs(points);
    const track = (when === "before" ? recording.givenTracks : recording.tracks)[pose];
    if (poses.length > 1 || recording.earlierAnimal(pose))
      nameAnimal(stage, recording.trackNames[track], points);
  }
  for (const [pose, points] of poses) {
    if (pose === cursor.pose)
      stage.label(points[cursor.keypoint][when], recording.names[cursor.keypoint]);
  }

  const pointAt = (event) => {
    let nearest = { distance: 14 };
    for (const [pose, points] of poses) {
      for (const point of points) {
        const [x, y] = stage.place(point[when]);
        const distance = Math.hypot(x - event.offsetX, y - event.offsetY);
        if (distance < nearest.distance) nearest = { distance, pose, keypoint: point.keypoint };
      }
    }
    return nearest.pose === undefined ? undefined : nearest;
  };
  canvas.onmousemove = (event) => {
    const found = pointAt(event);
    canvas.title = found ? recording.names[found.keypoint] : "";
    canvas.style.cursor = found ? "pointer" : "";
  };
  canvas.onclick = (event) => {
    const found = pointAt(event);
    if (found) cursor.toPose(found.pose, found.keypoint);
  };
}

function nameAnimal(stage, name, points) {
  const box = boxAround(points.filter((point) => !point.faint.after).map((point) => point.after));
  if (!box) return;
  const [x, y] = stage.place([box.centre[0], box.centre[1] + box.size[1] / 2]);
  stage.text(name, x, y + 18, "center");
}

function poseBox(recording, pose, body) {
  return boxAround(telling(recording.points(pose), body).map((point) => point.after));
}

function poseCorners(recording, pose) {
  const boxes = recording.bodies.map((body) => poseBox(recording, pose, body));
  return boxes.filter(Boolean).flatMap(cornersOf);
}

function followingBox(recording, { pose, step, track, body, keypoint, onChange }) {
  if (!recording.video) return boxOfChanges(recording.points(pose), [body]);
  const own = poseBox(recording, pose, body);
  if (!own) return undefined;
  const boxes = [own];
  for (let offset = 1; track >= 0 && offset <= STEADYING_FRAMES; offset++) {
    const pair = [step - offset, step + offset].map((near) => recording.poseOfTrack(near, track));
    if (pair.includes(undefined)) break;
    boxes.push(...pair.map((near) => poseBox(recording, near, body)).filter(Boolean));
  }
  const mean = (part) =>
    [0, 1].map((a) => boxes.reduce((sum, b) => sum + b[part][a], 0) / boxes.length);
  const steady = { centre: mean("centre"), size: mean("size") };
  // A quick animal runs ahead of the average, and must still be whole.
  const held = [...cornersOf(steady), ...cornersOf(own)];
  const { before, after } = recording.point(pose, keypoint);
  return boxAround(onChange ? [...held, before, after] : held);
}

function sceneBox(recording) {
  const corners = [];
  const stride = Math.ceil(recording.rows.length / 1000);
  for (let pose = 0; pose < recording.rows.length; pose += stride) {
    corners.push(...poseCorners(recording, pose));
  }
  return boxAround(corners) ?? { centre: [50, 50], size: [100, 100] };
}

function describeSwitch(recording, pose) {
  return `was on the track of ${recording.earlierAnimal(pose)}`;
}

function describeRepair(recording, point) {
  const { pose, mark, moved, confidence, supported, retracked, lowered } = point;
  if (retracked) return describeSwitch(recording, pose);
  if (mark === UNDECIDED)
    return lowered >= 0 ? `not moved, score lowered to ${lowered}` : "doubted, but not moved";
  const details = [
    moved > 0 && `moved ${moved.toFixed(moved < 10 ? 1 : 0)} px`,
    confidence >= 0 && `${percent(Math.min(confidence, 0.99))} sure`,
    supported && SUPPORTED,
  ];
  return details.filter(Boolean).join(", ");
}

function listRepairs(recording, cursor) {
  const list = byId("repairs-here");
  if (cursor.pose === undefined) return list.replaceChildren("This animal is not in this frame.");
  const points = recording.points(cursor.pose);
  const repaired = points.filter((point) => point.mark && !point.retracked);
  const order = (point) => (point.keypoint === cursor.keypoint ? Infinity : point.moved || 0);
  const items = repaired
    .sort((a, b) => order(b) - order(a))
    .map((point) => {
      const onclick = () => cursor.toPose(cursor.pose, point.keypoint);
      const name = make("b", {}, recording.names[point.keypoint]);
      const title = "How sure: the probability that the point is now close to the truth";
      const words = describeRepair(recording, point);
      return make("button", { onclick, title }, badge(point.mark), name, words);
    });
  if (recording.earlierAnimal(cursor.pose))
    items.unshift(make("span", {}, badge(IDENTITY), describeSwitch(recording, cursor.pose)));
  list.replaceChildren(...(items.length ? items : [whyUnrepaired(recording, cursor.pose, points)]));
}

function whyUnrepaired(recording, pose, points) {
  if (!points.some((point) => isPlaced(point.after))) return "The detector found no animal here.";
  if (!recording.skipped.has(pose)) return "No point of this pose needed repair.";
  return "This pose was left as it is: a person placed it, or it has too few usable points.";
}
