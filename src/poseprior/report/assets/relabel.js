// The frames worth relabelling, and their export.

function showRelabelling(recording, cursor) {
  const { rows, labels } = recording.relabel;
  const cards = rows.map((row) => {
    const plausibility = recording.plausibility[recording.poseOfRow(row)];
    const rarity = `among the ${Math.max(plausibility, 1)}% least plausible`;
    return { row, caption: [plausibility < 0 ? "among the most changed" : rarity] };
  });
  byId("no-relabel").hidden = labels.length > 0;
  byId("relabel-list").hidden = !cards.length;
  showCards(byId("relabel-cards"), cards, recording, cursor);
  const frames = recording.labelWord === "frame" ? [...labels].sort((a, b) => a - b) : [];
  byId("deeplabcut").hidden = !frames.length;
  byId("frames2use").textContent = `[${frames.join(", ")}]`;
}

// One list for every file of the report, whether or not its poses are in the page.
async function offerRelabellingList() {
  const lists = await unsqueezeText(byId("relabel-lists"));
  offerDownload(byId("download-relabel"), "relabel.json", lists);
}
