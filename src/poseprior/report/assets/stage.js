// Drawing poses on a canvas. A "box" is { centre: [x, y], size: [width, height] } in image pixels.

const SUPPORTED = "\u2713 supported";
const FAINT_ALPHA = 0.22;
const NINETY_PERCENT = 2.146; // standard deviations that hold 90% of a 2D Gaussian

function boxAround(positions) {
  const placed = positions.filter(isPlaced);
  if (!placed.length) return undefined;
  const ends = [0, 1].map((a) => [Math.min, Math.max].map((f) => f(...placed.map((p) => p[a]))));
  return {
    centre: ends.map(([low, high]) => (low + high) / 2),
    size: ends.map(([low, high]) => high - low),
  };
}

// Holds the bodies' shapes and their repairs, both before and after.
function boxOfChanges(points, bodies) {
  const shown = bodies.flatMap((body) => [
    ...telling(points, body),
    ...body.columns.map((keypoint) => points[keypoint]).filter((point) => point.mark),
  ]);
  return boxAround(shown.flatMap((point) => [point.before, point.after]));
}

function cornersOf({ centre, size }) {
  return [-0.5, 0.5].map((side) => [centre[0] + side * size[0], centre[1] + side * size[1]]);
}

// The points of a body that give its shape: the sure ones, if there are enough.
function telling(points, body) {
  const all = body.columns.map((k) => points[k]).filter((point) => isPlaced(point.after));
  const sure = all.filter((point) => !point.faint.after);
  return sure.length >= Math.max(3, all.length / 4) ? sure : all;
}

class Stage {
  // Clears the canvas and fits `box` into it.
  constructor(canvas, box, fill = 0.84) {
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    this.pen = penFor(canvas);
    this.centre = box.centre;
    const zoom = fill * Math.min(this.width / box.size[0], this.height / box.size[1]);
    this.zoom = Number.isFinite(zoom) && zoom > 0 ? zoom : 1;
  }

  place([x, y]) {
    return [
      this.width / 2 + (x - this.centre[0]) * this.zoom,
      this.height / 2 + (y - this.centre[1]) * this.zoom,
    ];
  }

  line(from, to, colour, width, alpha = 1) {
    if (!isPlaced(from) || !isPlaced(to)) return;
    Object.assign(this.pen, { strokeStyle: colour, lineWidth: width, globalAlpha: alpha });
    this.pen.beginPath();
    this.pen.moveTo(...this.place(from));
    this.pen.lineTo(...this.place(to));
    this.pen.stroke();
  }

  // A disc, or a ring if `outline` gives its width.
  dot(at, radius, colour, alpha = 1, outline = 0) {
    if (!isPlaced(at)) return;
    Object.assign(this.pen, { fillStyle: colour, strokeStyle: colour, globalAlpha: alpha });
    this.pen.lineWidth = outline || 1;
    this.pen.beginPath();
    this.pen.arc(...this.place(at), radius, 0, 2 * Math.PI);
    if (outline) this.pen.stroke();
    else this.pen.fill();
  }

  text(words, x, y, align = "left") {
    const halo = { strokeStyle: "white", lineWidth: 3, lineJoin: "round" };
    Object.assign(this.pen, { fillStyle: "#1f2830", textAlign: align, globalAlpha: 1, ...halo });
    this.pen.strokeText(words, x, y);
    this.pen.fillText(words, x, y);
  }

  label(at, words) {
    if (!isPlaced(at)) return;
    this.dot(at, 8, "#1f2830", 1, 1);
    const [x, y] = this.place(at);
    const left = Math.min(x + 11, this.width - this.pen.measureText(words).width - 4);
    this.text(words, Math.max(left, 4), y - 10);
  }

  // Lines that are fixed to the image, so that the animal is seen to travel.
  grid() {
    const spacing = 10 ** Math.ceil(Math.log10(24 / this.zoom));
    const pitch = [0.2, 0.5, 1].map((share) => share * spacing).find((p) => p * this.zoom >= 24);
    const [x, y] = this.place([0, 0]);
    const gap = pitch * this.zoom;
    this.pen.fillStyle = "#edf0f3";
    for (let at = x % gap; at < this.width; at += gap) this.pen.fillRect(at, 0, 1, this.height);
    for (let at = y % gap; at < this.height; at += gap) this.pen.fillRect(0, at, this.width, 1);
    this.text(`squares of ${Number(pitch.toPrecision(1))} px`, 8, this.height - 8);
  }

  pictures(pictures) {
    for (const { image, corner, size } of pictures) {
      this.pen.drawImage(image, ...this.place(corner), size[0] * this.zoom, size[1] * this.zoom);
    }
    // A veil, so that the skeleton shows on a dark picture.
    this.pen.fillStyle = "rgb(255 255 255 / 35%)";
    this.pen.fillRect(0, 0, this.width, this.height);
    this.outlined = true;
  }

  // `when` is "before" or "after". One `colour` stands in for those of the sides.
  skeleton(recording, points, when, { colour, width = 2.2 } = {}) {
    const alpha = (...ends) => (ends.some((point) => point.faint[when]) ? FAINT_ALPHA : 1);
    const side = (...ends) => Math.max(...ends.map((point) => recording.sides[point.keypoint]));
    const ink = (...ends) => colour ?? STYLE.sides[side(...ends)];
    const bones = recording.bones.map(([a, b]) => [points[a], points[b]]);
    if (this.outlined && !colour) {
      for (const [a, b] of bones) this.line(a[when], b[when], "white", width + 2, alpha(a, b));
    }
    for (const [a, b] of bones) this.line(a[when], b[when], ink(a, b), width, alpha(a, b));
    for (const point of points) this.dot(point[when], 1.25 * width, ink(point), alpha(point));
  }

  uncertainty(points) {
    for (const point of points) {
      const [sx, sy] = point.spread;
      if (!isPlaced(point.after) || !(sx + sy > 0)) continue;
      const xy = point.correlation * sx * sy;
      const [mean, half] = [(sx * sx + sy * sy) / 2, (sx * sx - sy * sy) / 2];
      const radii = [1, -1].map((sign) =>
        Math.sqrt(Math.max(mean + sign * Math.hypot(half, xy), 0)),
      );
      Object.assign(this.pen, {
        fillStyle: STYLE.after,
        globalAlpha: point.faint.after ? 0.04 : 0.13,
      });
      this.pen.beginPath();
      this.pen.ellipse(
        ...this.place(point.after),
        ...radii.map((radius) => NINETY_PERCENT * radius * this.zoom),
        Math.atan2(xy, half) / 2,
        0,
        2 * Math.PI,
      );
      this.pen.fill();
    }
  }

  // A ring where each repaired point was.
  faults(points) {
    for (const { mark, before } of points) if (mark) this.dot(before, 5, mark.colour, 1, 2);
  }

  // A disc where each repaired point now is, and a line from where it was.
  repairs(points, radius = 4.5) {
    for (const { mark, before, after, faint, supported } of points) {
      if (!mark) continue;
      this.line(before, after, mark.colour, 1.2, faint.after ? 0.4 : 0.9);
      this.dot(before, radius / 2, mark.colour, faint.after ? 0.4 : 0.9, 1.2);
      this.dot(after, supported ? 1.4 * radius : radius, mark.colour, faint.after ? 0.4 : 1);
      if (supported) this.tick(after, radius / this.zoom);
    }
  }

  tick([x, y], size) {
    const corner = [x - 0.2 * size, y + 0.6 * size];
    this.line([x - 0.7 * size, y], corner, "white", 1.5);
    this.line(corner, [x + 0.7 * size, y - 0.5 * size], "white", 1.5);
  }
}
