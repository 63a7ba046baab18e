// Opens the first file, or the one that was open before a reload, and any that the reader picks.

const STYLE = JSON.parse(byId("style").textContent);

let closeFile = () => {};

async function openFile(number) {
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
  if (!recording.video) showGallery(recording, cursor);
  showRelabelling(recording, cursor);
  cursor.tell();
  for (const list of document.querySelectorAll("#explorer .scrolling, #events")) list.scrollTop = 0;
  // A link within the page starts a new entry of the history, which must remember the file too.
  onhashchange = () => history.replaceState({ file: recording.name }, "");
  onhashchange();
  document.body.dataset.ready = true;
}

function describeFile(recording, number) {
  byId("explorer").hidden = false;
  document.body.dataset.kind = recording.video ? "video" : "stills";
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
  // One at a time: two files must not draw into the same panels.
  let opening = Promise.resolve();
  const open = (number) => (opening = opening.then(() => openFile(number)));
  const buttons = [...document.querySelectorAll("[data-file]")];
  for (const button of buttons) {
    button.onclick = () => open(button.dataset.file).then(() => byId("explorer").scrollIntoView());
  }
  const choice = byId("file-name");
  choice.replaceChildren(...buttons.map((b) => option(b.textContent, b.dataset.file)));
  choice.onchange = () => open(choice.value);

  const earlier = buttons.find((button) => button.textContent === history.state?.file);
  const number = earlier?.dataset.file ?? document.querySelector("script.file")?.dataset.number;
  if (number) await open(number);
  byId("loading").hidden = true;
  // The browser looked for the link's target before the poses above it were drawn.
  if (location.hash) byId(location.hash.slice(1))?.scrollIntoView();
}

start();
