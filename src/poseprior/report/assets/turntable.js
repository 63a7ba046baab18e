// The 3D pose, which the reader turns by dragging or with the arrow keys.

const FIRST_ANGLES = { turn: 0.6, tilt: 0.3 }; // radians away from the camera's own view

function showTurntable(recording, cursor) {
  const canvas = byId("turntable");
  byId("solid").hidden = !recording.channels.depth.some(Number.isFinite);
  if (byId("solid").hidden) return;
  const angles = { ...FIRST_ANGLES };
  const draw = () => drawTurntable(canvas, angles, recording, cursor);
  const turnBy = (turn, tilt) => {
    angles.turn += turn;
    angles.tilt = clamp(angles.tilt + tilt, -Math.PI / 2, Math.PI / 2);
    draw();
  };
  let last;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    last = event;
  };
  canvas.onpointermove = (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    turnBy((event.clientX - last.clientX) / 100, (event.clientY - last.clientY) / 100);
    last = event;
  };
  canvas.onkeydown = (event) => {
    const keys = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
    if (!keys[event.key]) return;
    event.preventDefault();
    turnBy(...keys[event.key].map((sign) => sign / 8));
  };
  byId("face-camera").onclick = () => turnBy(-angles.turn, -angles.tilt);
  cursor.listen(draw);
}

function drawTurntable(canvas, angles, recording, { pose, body }) {
  const points = pose === undefined ? [] : recording.points(pose);
  const solid = points.filter((p) => body.columns.includes(p.keypoint) && Number.isFinite(p.depth));
  const stage = new Stage(canvas, { centre: [0, 0], size: [2, 2] }, 0.95);
  const flat = (byId("face-camera").hidden = solid.length < 3);
  if (flat) return stage.text("No 3D for this pose", stage.width / 2, stage.height / 2, "center");
  const inSpace = (point) => [...point.after, point.depth];
  const centre = [0, 1, 2].map(
    (a) => solid.reduce((sum, p) => sum + inSpace(p)[a], 0) / solid.length,
  );
  const centred = (point) => inSpace(point).map((value, a) => value - centre[a]);
  const radius = Math.max(...solid.map((point) => Math.hypot(...centred(point)))) || 1;
  const scaled = (point) => centred(point).map((value) => value / radius);

  // A plane under the pose, level with the image's lower edge, which shows how it is turned.
  const floor = Math.max(...solid.map((point) => scaled(point)[1]));
  for (let at = -0.8; at < 0.81; at += 0.2) {
    stage.line(turned([at, floor, -0.8], angles), turned([at, floor, 0.8], angles), "#e2e7ec", 1);
    stage.line(turned([-0.8, floor, at], angles), turned([0.8, floor, at], angles), "#e2e7ec", 1);
  }
  const seen = points.map((point) => ({
    ...point,
    after: body.columns.includes(point.keypoint) ? turned(scaled(point), angles) : [NaN, NaN],
  }));
  stage.skeleton(recording, seen, "after");
}

// From (right, down, away from the camera) to the screen.
function turned([x, y, z], { turn, tilt }) {
  const away = x * Math.sin(turn) + z * Math.cos(turn);
  return [x * Math.cos(turn) - z * Math.sin(turn), y * Math.cos(tilt) - away * Math.sin(tilt)];
}
