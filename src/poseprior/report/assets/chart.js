// A canvas with steps along it, as the timeline and the traces share: axes, needle, hover and drag.

const CHART_MARGIN = { left: 58, right: 12, top: 6, bottom: 36 };
const DRAG_PIXELS = 4; // from which a press is a drag and no click

// Round values from `low` to `high`, about `count` of them and at least `finest` apart.
function ticks(low, high, count, finest = 0) {
  const rough = Math.max((high - low) / count, finest);
  const power = 10 ** Math.floor(Math.log10(rough));
  const pitch = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / pitch);
  const length = Math.floor(high / pitch) - first + 1;
  return Array.from({ length }, (_, place) => Number(((first + place) * pitch).toPrecision(12)));
}

class Chart {
  constructor(element, title) {
    Object.assign(this, { element, title });
    this.canvas = make("canvas", { role: "img", ariaLabel: title });
    [this.band, this.needle, this.tip] = ["band", "needle", "tip"].map((className) =>
      make("div", { className, hidden: true }),
    );
    element.replaceChildren(this.canvas, this.band, this.needle, this.tip);
  }

  // Clears the canvas, and draws the axis of the steps `first` to `last`.
  start([first, last]) {
    [this.low, this.high] = [first - 0.5, last + 0.5];
    this.tip.hidden = true; // Another step now lies under the pointer.
    this.pen = penFor(this.canvas);
    this.left = CHART_MARGIN.left;
    this.right = this.canvas.clientWidth - CHART_MARGIN.right;
    this.bottom = this.canvas.clientHeight - CHART_MARGIN.bottom;
    for (const step of ticks(this.low, this.high, (this.right - this.left) / 70, 1)) {
      this.box(this.x(step), this.bottom, 1, 4, STYLE.before);
      this.text(String(step), this.x(step), this.bottom + 12);
    }
    this.text(this.title, (this.left + this.right) / 2, this.bottom + 28);
  }

  x(step) {
    return this.left + ((step - this.low) / (this.high - this.low)) * (this.right - this.left);
  }

  stepAt(x) {
    return this.low + ((x - this.left) / (this.right - this.left)) * (this.high - this.low);
  }

  text(words, x, y, textAlign = "center") {
    Object.assign(this.pen, { fillStyle: "#3d4853", textAlign, textBaseline: "middle" });
    this.pen.fillText(words, x, y);
  }

  box(x, y, width, height, colour) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(x, y, width, height);
  }

  // A tint over the whole height, for each run [first, last] of steps.
  shade(runs, colour) {
    for (const [first, last] of runs) {
      const from = Math.max(this.x(first - 0.5), this.left);
      const to = Math.min(this.x(last + 0.5), this.right);
      if (to > from) this.box(from, 0, to - from, this.bottom, colour);
    }
  }

  // Draws panel `place` of `count`, with the values `below` and `above` at its edges. `draw` is
  // given the function from a value to its height on the canvas.
  panel({ title, below, above, place = 0, count = 1 }, draw) {
    const height = this.bottom / count - CHART_MARGIN.top;
    const top = (place * this.bottom) / count + CHART_MARGIN.top;
    const y = (value) => top + ((above - value) / (above - below)) * height;
    for (const value of ticks(Math.min(below, above), Math.max(below, above), height / 28)) {
      this.box(this.left, y(value), this.right - this.left, 1, "rgb(31 40 48 / 8%)");
      this.text(String(value), this.left - 5, y(value), "right");
    }
    this.box(this.left, top + height, this.right - this.left, 1, STYLE.before);
    this.pen.save();
    this.pen.rotate(-Math.PI / 2);
    this.text(title, -top - height / 2, 8);
    this.pen.restore();
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(this.left, top, this.right - this.left, height);
    this.pen.clip();
    draw(y);
    this.pen.restore();
  }

  // The needle and the band lie over the canvas, so that playing does not redraw it.
  moveNeedle(step) {
    this.needle.hidden = step < this.low || step > this.high;
    this.needle.style.left = `${this.x(step)}px`;
  }

  moveBand(steps) {
    this.band.hidden = !steps;
    if (!steps) return;
    const [from, to] = [this.x(steps[0] - 0.5), this.x(steps[1] + 0.5)];
    Object.assign(this.band.style, { left: `${from}px`, width: `${to - from}px` });
  }

  // `describe` and `click` get the step under the pointer. A drag calls `pan` with the steps
  // crossed, if `canPan()`; otherwise it marks a run of steps, which goes to `select`.
  listen({ describe, click, select, pan, canPan = () => false }) {
    const { canvas, tip } = this;
    const at = (event) => clamp(event.offsetX, this.left + 0.01, this.right - 0.01);
    const run = (...xs) => xs.map((x) => Math.round(this.stepAt(x))).sort((a, b) => a - b);
    let press;
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      press = { start: at(event), last: event.offsetX, pans: canPan() };
    };
    canvas.onpointermove = (event) => {
      if (!press) return this.showTip(describe(this.stepAt(at(event))), at(event));
      press.dragged ||= Math.abs(at(event) - press.start) >= DRAG_PIXELS;
      if (!press.dragged) return;
      tip.hidden = true;
      if (press.pans) pan(this.stepAt(press.last) - this.stepAt(event.offsetX));
      else this.moveBand(run(press.start, at(event)));
      press.last = event.offsetX;
    };
    canvas.onpointerup = (event) => {
      if (press?.dragged && !press.pans) {
        this.moveBand();
        select(run(press.start, at(event)));
      } else if (press && !press.dragged) click(this.stepAt(at(event)));
    };
    canvas.onlostpointercapture = () => (press = undefined);
    canvas.onpointerleave = () => (tip.hidden = true);
  }

  showTip(lines, x) {
    this.tip.replaceChildren(...lines.map((parts) => make("div", {}, ...parts)));
    this.tip.hidden = false;
    const width = this.tip.offsetWidth;
    this.tip.style.left = `${Math.max(x + 14 + width < this.right ? x + 14 : x - 14 - width, 0)}px`;
  }
}
