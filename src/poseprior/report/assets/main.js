// Opens the first file, or the one that was open before a reload, and any that the reader picks.

const STYLE = JSON.parse(byId("style").textContent);
const [IDENTITY, UNDECIDED] = ["identity", "undecided"].map((word) =>
  STYLE.marks.find((mark) => mark.word === word),
);
const LAYERS = STYLE.layers.map((place) => STYLE.marks[place]); // the gravest last

let closeFile = () => {};
let opening = Promise.resolve();

// One at a time: two files must not draw into the same panels.
const openInTurn = (number, from) => (opening = opening.then(() => openFile(number, from)));

// `from` is the cursor in another view of the same recording, whose place is kept.
async function openFile(number, from) {
  document.body.dataset.ready = false;
  closeFile();
  const recording = new Recording(await unpack(byId(`file-${number}`)));
  await loadPictures(recording);
  describeFile(recording, number);
  const cursor = new Cursor(recording);
  closeFile = showControls(recording, cursor);
  onresize = () => cursor.tell();
  showAnimals(recording, cursor);
  showTurntable(recording, cursor); // first, as the other views take its room if it is hidden
  showPlayer(recording, cursor);
  showEvents(recording, cursor);
  showTimeline(recording, cursor);
  showTraces(recording, cursor);
  showTrust(recording, cursor);
  showKeypoints(recording, cursor);
  showGallery(recording, cursor);
  showRelabelling(recording, cursor);
  showCameras(recording, cursor);
  if (from) cursor.toPlaceOf(from);
  cursor.tell();
  for (const list of document.querySelectorAll("#explorer .scrolling, #events")) list.scrollTop = 0;
  // A link within the page starts a new entry of the history, which must remember the file too.
  onhashchange = () => history.replaceState({ file: recording.name }, "");
  onhashchange();
  document.body.dataset.ready = true;
}

function showCameras(recording, cursor) {
  const files = [...byId("file-name").options];
  const buttons = recording.views.map((name) => {
    const file = files.find(({ textContent }) => textContent === name);
    const onclick = async () => {
      await openInTurn(file.value, cursor);
      byId("cameras").querySelector("[aria-pressed=true]").focus();
    };
    return make("button", { onclick, disabled: !file, ariaPressed: name === recording.name }, name);
  });
  byId("cameras").replaceChildren(...(buttons.length ? ["This frame in", ...buttons] : []));
}

function describeFile(recording, number) {
  byId("explorer").hidden = false;
  document.body.dataset.kind = recording.video ? "video" : "stills";
  document.body.dataset.supported = "supported" in recording.channels;
  byId("file-name").value = number;
  fillAll(".file-name", recording.name);
  byId("file-summary").replaceChildren(...recording.summary.map((words) => make("li", {}, words)));
  byId("caveats").replaceChildren(...recording.caveats.map((words) => make("p", {}, words)));
  for (const button of document.querySelectorAll("[data-file]")) {
    button.closest("tr").ariaCurrent = button.dataset.file === number;
  }
  for (const variant of document.querySelectorAll(".variant")) {
    variant.open = variant.dataset.about.split(" ").includes(number);
    variant.classList.toggle("current", variant.open);
  }
}

async function start() {
  for (const button of document.querySelectorAll("[data-copy]")) {
    offerCopy(button, byId(button.dataset.copy));
  }
  await offerRelabellingList();
  const buttons = [...document.querySelectorAll("[data-file]")];
  for (const button of buttons) {
    button.onclick = () =>
      openInTurn(button.dataset.file).then(() => byId("explorer").scrollIntoView());
  }
  const choice = byId("file-name");
  choice.replaceChildren(...buttons.map((b) => option(b.textContent, b.dataset.file)));
  choice.onchange = () => openInTurn(choice.value);

  const earlier = buttons.find((button) => button.textContent === history.state?.file);
  const number = earlier?.dataset.file ?? document.querySelector("script.file")?.dataset.number;
  if (number) await openInTurn(number);
  byId("loading").hidden = true;
  // The browser looked for the link's target before the poses above it were drawn.
  if (location.hash) byId(location.hash.slice(1))?.scrollIntoView();
}

start();
