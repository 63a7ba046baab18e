// One keypoint through the file: its x and y in a video, and how far it moved among stills.

const NINETY_PERCENT_BAND = 1.645; // standard deviations
const SNAP_PIXELS = 3; // within which the pointer picks a marked point over its own step
const [GAP_COLOUR, UNHELD_COLOUR] = ["#f3ecd9", "#e9ecef"];

function showTraces(recording, cursor) {
  const choice = byId("keypoint");
  choice.replaceChildren(...recording.names.map(option));
  choice.onchange = () => cursor.toKeypoint(Number(choice.value));
  const chart = new Chart(byId("traces"), recording.stepTitle);
  const unheld = recording.unheld();
  byId("unheld-key").hidden = !unheld.length;
  // The input's track holds other poses than the animal's own wherever identities were mended.
  let [samples, given] = [[], []];

  cursor.watch(
    () => [cursor.keypoint, recording.video && cursor.track],
    () => {
      choice.value = cursor.keypoint;
      const along = (tracks) =>
        recording.posesOf(cursor.track, tracks).map((p) => recording.point(p, cursor.keypoint));
      samples = along(recording.tracks);
      given = recording.givenTracks === recording.tracks ? samples : along(recording.givenTracks);
    },
  );
  const between = (first, last, all = samples) => {
    const place = (step) => firstAtLeast(all, step, (sample) => sample.step);
    return all.slice(place(first), place(last + 1e-6));
  };
  cursor.watch(
    () => [samples, cursor.window, cursor.mark, innerWidth],
    () => {
      const [first, last] = cursor.window;
      const shown = between(first - 1, last + 1);
      chart.start(cursor.window);
      // From far out, the stretches that are left out would be mere stripes.
      const wide = unheld.filter(([from, to]) => chart.x(to + 1) - chart.x(from) >= 4);
      chart.shade(wide, UNHELD_COLOUR);
      if (recording.video) drawPositions(chart, between(first - 1, last + 1, given), shown, cursor);
      else drawMovements(chart, shown, cursor);
      const word = recording.video ? "frames" : "poses";
      byId("trace-range").value = `${word} ${Math.round(first)} to ${Math.round(last)}`;
    },
  );
  cursor.listen(() => chart.moveNeedle(cursor.step));

  const sampleAt = (step) => {
    const reach = Math.max(chart.stepAt(SNAP_PIXELS) - chart.stepAt(0), 0.5);
    const gravity = ({ mark }) => (cursor.shows(mark) ? LAYERS.indexOf(mark) : -1);
    const order = (a, b) =>
      gravity(b) - gravity(a) || Math.abs(a.step - step) - Math.abs(b.step - step);
    return between(step - reach, step + reach).sort(order)[0];
  };
  chart.listen({
    describe: (step) => describeSample(recording, sampleAt(step), Math.round(step), unheld),
    click: (step) => {
      const sample = sampleAt(step);
      if (sample) cursor.toPose(sample.pose);
      else cursor.toStep(Math.round(step));
    },
    select: (steps) => cursor.toWindow(steps),
    canPan: () => cursor.zoomed,
    pan: (steps) => cursor.toWindow(cursor.window.map((end) => end + steps)),
  });
  offerZoom(chart, cursor);
}

function offerZoom(chart, cursor) {
  const onwheel = (event) => {
    const sideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    if (!cursor.zoomed && (sideways || event.deltaY > 0)) return; // The page scrolls on.
    event.preventDefault();
    const shift = chart.stepAt(event.deltaX) - chart.stepAt(0);
    if (sideways) cursor.toWindow(cursor.window.map((end) => end + shift));
    else cursor.zoom(2 ** clamp(event.deltaY / 150, -2, 2), chart.stepAt(event.offsetX));
  };
  chart.canvas.addEventListener("wheel", onwheel, { passive: false });
  chart.canvas.ondblclick = byId("zoom-whole").onclick = () => cursor.zoom(Infinity);
  byId("zoom-in").onclick = () => cursor.zoom(1 / 3);
  byId("zoom-out").onclick = () => cursor.zoom(3);
}

// The lines of the note that hovering shows.
function describeSample(recording, sample, step, unheld) {
  if (!sample) {
    const leftOut = unheld.some(([first, last]) => first <= step && step <= last);
    const place = make("b", {}, `${recording.video ? "frame" : "pose"} ${step}`);
    return [[place], [leftOut ? "not in this page" : "no pose of this animal"]];
  }
  const place = (xy) => (isPlaced(xy) ? xy.map((v) => v.toFixed(1)).join(", ") : "missing");
  return [
    [make("b", {}, recording.title(sample.pose))],
    sample.mark ? [badge(sample.mark), " ", describeRepair(recording, sample)] : ["not repaired"],
    [`before: ${place(sample.before)}`],
    [`after: ${place(sample.after)}`],
  ];
}

// The runs of samples in consecutive frames that pass `test`.
function runsOf(samples, test) {
  const runs = [];
  for (const sample of samples.filter(test)) {
    if (runs.at(-1)?.at(-1).step === sample.step - 1) runs.at(-1).push(sample);
    else runs.push([sample]);
  }
  return runs;
}

// The least and the greatest of the samples' values, with a margin.
function extent(samples, ...values) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    for (const sample of samples) {
      const found = value(sample);
      if (found < low) low = found;
      if (found > high) high = found;
    }
  }
  const margin = Math.max(0.06 * (high - low), 1);
  return low <= high ? [low - margin, high + margin] : [0, 1];
}

function drawPositions(chart, given, samples, cursor) {
  const gaps = runsOf(given, (sample) => !isPlaced(sample.before));
  chart.shade(
    gaps.map((run) => [run[0].step, run.at(-1).step]),
    GAP_COLOUR,
  );
  const spacing = chart.x(1) - chart.x(0);
  ["Across (x, px)", "Down (y, px)"].forEach((title, axis) => {
    const [before, after] = [(s) => s.before[axis], (s) => s.after[axis]];
    const ends = extent(given.concat(samples), before, after);
    const [below, above] = axis ? ends.reverse() : ends;
    chart.panel({ title, below, above, place: axis, count: 2 }, (y) => {
      // Without an identity, one frame's animal need not be the next one's: no line joins them.
      const joined = cursor.track >= 0;
      if (joined && spacing >= 0.5) drawUncertainty(chart, samples, axis, y);
      for (const [series, value, colour, width] of [
        [given, before, STYLE.before, 1.2],
        [samples, after, STYLE.after, 2],
      ]) {
        const height = (sample) => y(value(sample));
        if (joined) (spacing < 0.5 ? drawEnvelope : drawLine)(chart, series, height, colour, width);
        if (!joined || spacing > 8) drawDots(chart, series, height, colour, 2.5);
      }
      drawMarks(chart, samples, (s) => y(isPlaced(s.before) ? before(s) : after(s)), cursor);
    });
  });
}

function drawMovements(chart, samples, cursor) {
  const moved = (sample) => sample.moved || 0;
  const [below, above] = extent(samples, moved, () => 0);
  chart.panel({ title: "Distance moved (px)", below, above }, (y) => {
    const others = samples.filter((sample) => !sample.mark && isPlaced(sample.before));
    drawDots(chart, others, (sample) => y(moved(sample)), STYLE.before, 2);
    drawMarks(chart, samples, (sample) => y(moved(sample)), cursor);
  });
}

function drawLine(chart, samples, height, colour, width) {
  const { pen } = chart;
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  pen.beginPath();
  for (const run of runsOf(samples, (sample) => Number.isFinite(height(sample)))) {
    pen.moveTo(chart.x(run[0].step) - 0.1, height(run[0])); // so that a lone point shows
    for (const sample of run) pen.lineTo(chart.x(sample.step), height(sample));
  }
  pen.stroke();
}

// What a line comes to when many frames share a column of pixels: each column's range.
function drawEnvelope(chart, samples, height, colour) {
  let [column, low, high, last] = [NaN, NaN, NaN, { step: NaN }];
  const finish = () => chart.box(column, low - 0.6, 1, high - low + 1.2, colour);
  for (const sample of samples) {
    const [x, y] = [Math.floor(chart.x(sample.step)), height(sample)];
    if (Number.isNaN(y)) continue;
    if (x !== column) {
      finish();
      column = x;
      low = high = last.step === sample.step - 1 ? height(last) : y;
    }
    low = Math.min(low, y);
    high = Math.max(high, y);
    last = sample;
  }
  finish();
}

function drawDots(chart, samples, height, colour, radius) {
  const { pen } = chart;
  pen.fillStyle = colour;
  for (const sample of samples) {
    const [x, y] = [chart.x(sample.step), height(sample)];
    if (radius < 2) {
      pen.fillRect(x - radius, y - radius, 2 * radius, 2 * radius); // much faster than a disc
    } else {
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.fill();
    }
  }
}

// The gravest marks come last, on top. Each kind shrinks where there is so much of it that it would
// hide the lines, so that a rare one shows among common ones.
function drawMarks(chart, samples, height, cursor) {
  const marked = samples.filter((sample) => cursor.shows(sample.mark));
  for (const mark of LAYERS) {
    const own = marked.filter((sample) => sample.mark === mark);
    const radius = clamp(50 / Math.sqrt(own.length), 0.5, 3.5);
    drawDots(chart, own, height, mark.colour, mark.word === "noise" ? 0.6 * radius : radius);
  }
}

function drawUncertainty(chart, samples, axis, y) {
  const { pen } = chart;
  const edge = (s, sign) => y(s.after[axis] + sign * NINETY_PERCENT_BAND * s.spread[axis]);
  Object.assign(pen, { fillStyle: STYLE.after, globalAlpha: 0.16 });
  for (const run of runsOf(samples, (s) => isPlaced(s.after) && isPlaced(s.spread))) {
    pen.beginPath();
    for (const sample of run) pen.lineTo(chart.x(sample.step), edge(sample, 1));
    for (const sample of run.reverse()) pen.lineTo(chart.x(sample.step), edge(sample, -1));
    pen.fill();
  }
  pen.globalAlpha = 1;
}
