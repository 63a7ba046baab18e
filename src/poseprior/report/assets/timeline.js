// How much was repaired along the whole file, and the largest changes as pins and as a list.

function showTimeline(recording, cursor) {
  const { first, last, width } = recording.timeline;
  const chart = new Chart(byId("timeline"), recording.stepTitle);
  const bars = () =>
    STYLE.marks
      .map((mark, place) => [mark, cursor.counts.along[place]])
      .filter(([mark]) => cursor.shows(mark));
  cursor.watch(
    () => [cursor.counts, cursor.mark, innerWidth],
    () => drawTimeline(chart, recording, bars()),
  );
  cursor.listen(() => {
    chart.moveNeedle(cursor.step);
    chart.moveBand(cursor.zoomed && cursor.window);
  });
  chart.listen({
    describe: (step) => {
      const bin = Math.floor((Math.round(step) - first) / width);
      const ends = new Set([first + bin * width, Math.min(first + (bin + 1) * width - 1, last)]);
      const place = `${recording.video ? "frame" : "pose"} ${[...ends].join(" to ")}`;
      const lines = bars()
        .filter(([, rates]) => rates[bin])
        .map(([mark, rates]) => [badge(mark), ` ${rates[bin]}% of points`]);
      return [[make("b", {}, place)], ...lines];
    },
    click: (step) => cursor.toStep(Math.round(step)),
    select: (steps) => cursor.toWindow(steps),
  });
}

// `bars` are [mark, its percentage in each bin].
function drawTimeline(chart, recording, bars) {
  const { first, last, width } = recording.timeline;
  const stack = (bin, count) => sum(bars.slice(0, count).map(([, rates]) => rates[bin]));
  const peak = Math.max(0.1, ...bars[0][1].map((_, bin) => stack(bin, bars.length)));
  chart.start([first, last]);
  chart.panel({ title: "Points (%)", below: -0.08 * peak, above: 1.05 * peak }, (y) => {
    bars.forEach(([mark, rates], place) => {
      rates.forEach((rate, bin) => {
        const [from, to] = [bin, bin + 1].map((b) => Math.round(chart.x(first + b * width - 0.5)));
        const top = y(stack(bin, place + 1));
        chart.box(from, top, Math.max(to - from, 1), y(0) - y(rate), mark.colour);
      });
    });
    // A line under the parts of a long video that can be played.
    for (const [from, to] of recording.video && recording.partial ? recording.stretches() : []) {
      const length = chart.x(to + 1) - chart.x(from);
      chart.box(chart.x(from - 0.5), chart.bottom - 4, length, 4, STYLE.after);
    }
  });
}

function describeEvent(recording, { row, reason, keypoint, size, count, length }) {
  const pose = recording.poseOfRow(row);
  const run = length && recording.video ? ` for ${counted(length, "frame")}` : "";
  if (length && STYLE.marks[reason] === IDENTITY)
    return [recording.title(pose), `${describeSwitch(recording, pose)}${run}`];
  const others = count > 1 ? ` and ${counted(count - 1, "other")}` : "";
  const { faint, supported } = recording.point(pose, keypoint);
  const doubt = size && faint.after ? " (a guess)" : "";
  let change = size ? ` moved ${percent(size)} of body size${doubt}` : `${others} filled in`;
  if (length) change = ` left undecided${run}`;
  if (supported) change += `, ${SUPPORTED}`;
  return [recording.title(pose), `${recording.names[keypoint]}${change}`];
}

function eventButton(event, recording, cursor) {
  const [place, change] = describeEvent(recording, event);
  const onclick = () => {
    cursor.toEvent(event);
    revealPlayer();
  };
  const parts = [badge(STYLE.marks[event.reason]), make("b", {}, place), make("span", {}, change)];
  return make("button", { className: "event", onclick }, ...parts);
}

// Each mark has a lane of its own, so that no pin hides one of another kind.
function eventPin(event, lane, recording, cursor) {
  const { first, last } = recording.timeline;
  const mark = STYLE.marks[event.reason];
  const title = [mark.word, ...describeEvent(recording, event)].join(": ");
  const pin = make("button", { title, ariaLabel: title, onclick: () => cursor.toEvent(event) });
  const left = `${(100 * (event.step - first + 0.5)) / (last - first + 1)}%`;
  Object.assign(pin.style, { left, top: `${lane}em`, background: mark.colour });
  return pin;
}

function showEvents(recording, cursor) {
  const { events } = recording;
  const marks = STYLE.marks.filter((_, reason) => events.some((event) => event.reason === reason));
  const buttons = events.map((event) => eventButton(event, recording, cursor));
  const pins = events.map((event) =>
    eventPin(event, marks.indexOf(STYLE.marks[event.reason]), recording, cursor),
  );
  byId("events").replaceChildren(...(events.length ? buttons : ["No point needed repair."]));
  byId("pins").replaceChildren(...pins);
  byId("pins").style.height = `${marks.length}em`;
  byId("pins").style.margin = `6px ${CHART_MARGIN.right}px 0 ${CHART_MARGIN.left}px`;
  const choices = marks.length > 1 ? [["all"], ...marks.map((mark) => [mark.word, mark])] : [];
  showChoices(byId("event-reasons"), choices, (mark) => cursor.toMark(mark));
  cursor.listen(() => {
    events.forEach(({ row, keypoint, reason }, place) => {
      buttons[place].hidden = !cursor.shows(STYLE.marks[reason]);
      // The pins stand over the timeline, which may be one animal's.
      const track = recording.tracks[recording.poseOfRow(row)];
      const another = cursor.counts !== recording.counts && track !== cursor.track;
      pins[place].hidden = buttons[place].hidden || another;
      buttons[place].ariaCurrent =
        row === recording.rows[cursor.pose] && keypoint === cursor.keypoint;
    });
  });
}
