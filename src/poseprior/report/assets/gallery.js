// Cards that each show one pose, over its image where there is one.

async function loadPictures(recording) {
  const loading = Object.values(recording.pictures).map((picture) => {
    picture.image = make("img", { src: `data:image/jpeg;base64,${picture.jpeg}` });
    // Not decode(), which fails once a browser's store of decoded images is full.
    return new Promise((loaded) => (picture.image.onload = loaded));
  });
  await Promise.all(loading);
}

// `cards` are { row, keypoint, caption }, the last a list of text and elements.
function showCards(container, cards, recording, cursor) {
  const drawings = cards.map(({ row, keypoint, caption }) => {
    const pose = recording.poseOfRow(row);
    const onclick = () => {
      cursor.toPose(pose, keypoint);
      revealPlayer();
    };
    const canvas = make("canvas");
    const words = [make("b", {}, recording.title(pose)), make("span", {}, ...caption)];
    return { pose, canvas, card: make("button", { className: "card", onclick }, canvas, ...words) };
  });
  container.replaceChildren(...drawings.map(({ card }) => card));
  for (const { pose, canvas } of drawings) drawCard(canvas, recording, pose);
}

function drawCard(canvas, recording, pose) {
  const points = recording.points(pose);
  const box = boxOfChanges(points, recording.bodies);
  if (!box) return;
  const stage = new Stage(canvas, box, 0.88);
  const pictures = recording.picturesOf(recording.steps[pose], pose);
  if (pictures.length) stage.pictures(pictures);
  stage.skeleton(recording, points, "before", { colour: STYLE.before, width: 1 });
  stage.skeleton(recording, points, "after", { width: 1.8 });
  stage.repairs(points, stage.height / 45);
}

function showGallery(recording, cursor) {
  byId("cards").hidden = recording.video && !(recording.pictured && recording.events.length);
  if (byId("cards").hidden) return;
  const largest = recording.events.map((event) => ({
    ...event,
    caption: [badge(STYLE.marks[event.reason]), " ", describeEvent(recording, event)[1]],
  }));
  byId("no-images").hidden = recording.pictured;
  const typical = recording.typical.map((row) => {
    const marked = recording.points(recording.poseOfRow(row)).filter((point) => point.mark);
    const doubted = marked.filter((point) => point.mark === UNDECIDED).length;
    const repaired = `${counted(marked.length - doubted, "point")} repaired`;
    return { row, caption: [repaired, doubted ? `, ${doubted} undecided` : ""] };
  });
  const sets = [
    ["Largest changes", largest],
    ["An even sample of the file", typical],
  ];
  showChoices(
    byId("gallery-sets"),
    sets.filter(([, cards]) => cards.length),
    (cards) => showCards(byId("gallery"), cards, recording, cursor),
  );
}
