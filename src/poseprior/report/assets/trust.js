// What decides trust: points that cross the reader's cutoff, bones, speeds, and what stays in doubt.

const MOST_MEASURED = 8000; // poses, evenly spread, on which bones and speeds are measured
const NOTABLE_CHANGE = 0.1; // of a bone's median length

let chosenCutoff; // It is the reader's own, so it holds for every file on the same scale.

function showTrust(recording, cursor) {
  const cutoffs = recording.scores?.cutoffs;
  const [field, slider] = [byId("cutoff"), byId("cutoff-slider")];
  let place = 0;
  const choose = (chosen) => {
    place = slider.value = chosen;
    chosenCutoff = cutoffs[place];
    cursor.tell();
  };
  byId("crossings").hidden = !cutoffs;
  if (cutoffs) {
    place = cutoffs.includes(chosenCutoff) ? cutoffs.indexOf(chosenCutoff) : recording.scores.usual;
    Object.assign(slider, { max: cutoffs.length - 1, value: place });
    field.value = cutoffs[place];
    field.oninput = () => {
      const misses = cutoffs.map((cutoff) => Math.abs(cutoff - field.valueAsNumber));
      if (field.value) choose(misses.indexOf(Math.min(...misses)));
    };
    field.onchange = () => (field.value = cutoffs[place]);
    slider.oninput = () => {
      choose(slider.valueAsNumber);
      field.onchange();
    };
  }
  cursor.watch(
    () => [place, cursor.counts],
    () => {
      if (cutoffs) showCrossings([...new Set([cursor.counts, recording.counts])], cutoffs, place);
      showMeasures(recording, cursor, place);
    },
  );
  showUndecided(recording, cursor);
}

function showCrossings(subjects, cutoffs, place) {
  const lines = subjects.map(({ name, passing, rising, falling }) => {
    const [before, gained, lost] = [passing[place], rising[place], falling[place]];
    return make(
      "p",
      {},
      `At ${cutoffs[place]}${name && `, for ${name}`}, refining lifts `,
      make("b", {}, `${counted(gained, "point")} over`),
      " the cutoff and drops ",
      make("b", {}, `${counted(lost, "point")} under`),
      ` it. You keep ${grouped(before + gained - lost)} instead of ${grouped(before)}.`,
    );
  });
  byId("crossed").replaceChildren(...lines);
}

// Before and after are each measured on the points that then pass the cutoff, as an analysis would.
function showMeasures(recording, cursor, cutoff) {
  const all = recording.posesOf(cursor.counts === recording.counts ? undefined : cursor.track);
  const poses = all.filter((_, place) => place % Math.ceil(all.length / MOST_MEASURED) === 0);
  const earlier = poses.map((pose) => recording.previous(pose));
  const passing = (some) =>
    recording.names.map((_, keypoint) => recording.passing(some, keypoint, cutoff));
  const [now, then] = [passing(poses), passing(earlier)];
  const pixels = poses.map(() => 1);
  const units = recording.video ? pixels : poses.map((pose) => recording.size(pose) / 100);

  const bones = recording.bones.map(([a, b]) => ({
    name: `${recording.names[a]} – ${recording.names[b]}`,
    keypoint: b,
    ...spreads(now[a], now[b], units),
  }));
  const speeds = recording.names.map((name, keypoint) => ({
    name,
    keypoint,
    ...spreads(now[keypoint], then[keypoint], pixels),
  }));
  byId("bones").hidden = !bones.length;
  listSpreads(byId("bone-rows"), bones, ({ low, high }) => high - low, NOTABLE_CHANGE, cursor);
  listSpreads(byId("speed-rows"), speeds, ({ high }) => high, Infinity, cursor);
  byId("measured-on").textContent = [
    `Measured on ${counted(poses.length, recording.video ? "frame" : "pose")}`,
    recording.partial ? " from those in this page, which favour the largest changes" : "",
    recording.scores ? ", each time on the points that pass your cutoff." : ".",
  ].join("");
}

// The 5th, 50th and 95th percentiles of the distance between two series, before and after.
function spreads(from, to, units) {
  const spread = (a, b) => {
    const all = Float32Array.from(units).map(
      (unit, i) => Math.sqrt((a.x[i] - b.x[i]) ** 2 + (a.y[i] - b.y[i]) ** 2) / unit,
    );
    const sorted = all.filter(Number.isFinite).sort();
    const at = (share) => sorted[Math.round(share * (sorted.length - 1))] ?? NaN;
    return { low: at(0.05), median: at(0.5), high: at(0.95) };
  };
  return { before: spread(from.before, to.before), after: spread(from.after, to.after) };
}

// One row for each measure, that whose median changed most first.
function listSpreads(body, measures, summary, notable, cursor) {
  const change = ({ before, after }) => after.median / before.median - 1;
  const size = (measure) => Math.min(Math.abs(change(measure)) || 0, 1e6);
  const number = (value) => (Number.isNaN(value) ? "none" : value.toFixed(value < 100 ? 1 : 0));
  const rows = measures
    .filter(({ before, after }) => before.median >= 0 || after.median >= 0)
    .sort((a, b) => size(b) - size(a))
    .map((measure) => {
      const { name, keypoint, before, after } = measure;
      const both = (value) => numberCell(`${number(value(before))} → ${number(value(after))}`);
      const rounded = Math.round(100 * change(measure));
      const words = Number.isFinite(rounded) ? `${rounded > 0 ? "+" : ""}${rounded}%` : "";
      const onclick = () => revealTrace(cursor, keypoint);
      return make(
        "tr",
        {},
        make("td", {}, make("button", { onclick }, name)),
        make("td", { className: "minor" }, ...spreadBars(measure)),
        both(({ median }) => median),
        numberCell(words, size(measure) > notable ? "poor" : ""),
        both(summary),
      );
    });
  body.replaceChildren(...rows);
}

// Two bars from the 5th to the 95th percentile, each with a notch at its median.
function spreadBars(measure) {
  const greatest = Math.max(measure.before.high || 0, measure.after.high || 0) || 1;
  return ["before", "after"].map((when) => {
    const bar = make("i", { className: "spread" });
    bar.style.setProperty("--colour", STYLE[when]);
    for (const [name, value] of Object.entries(measure[when])) {
      bar.style.setProperty(`--${name}`, `${(100 * value) / greatest || 0}%`);
    }
    return bar;
  });
}

function showUndecided(recording, cursor) {
  const count = markTotals(recording.counts).at(-1);
  const places = recording.events.filter((event) => STYLE.marks[event.reason] === UNDECIDED);
  const some = recording.video ? " The longest runs:" : " Some of them:";
  byId("undecided-whose").hidden = !recording.counts.name;
  byId("undecided-count").textContent = count
    ? `poseprior doubted ${counted(count, "point")} without moving ${count > 1 ? "them" : "it"}: ` +
      `${grouped(recording.rejected)} got a low score, and ` +
      `${grouped(count - recording.rejected)} only a flag in the side file.` +
      (places.length < count ? some : "")
    : "No point was doubted and left where it was.";
  byId("undecided").replaceChildren(...places.map((e) => eventButton(e, recording, cursor)));
}
