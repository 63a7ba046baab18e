// One file's poses. A "pose" is a place among those that the page holds; a "step" is a frame
// number, or a row number among stills.

class Recording {
  constructor({ facts, channels }) {
    Object.assign(this, facts);
    this.channels = channels;
    this.units = facts.powers.map((power) => 2 ** power);
    this.givenTracks ??= this.tracks; // those of the input
    this.skipped = new Set(facts.skipped);
    this.posesByStep = new Map();
    this.steps.forEach((step, pose) => {
      if (!this.posesByStep.has(step)) this.posesByStep.set(step, []);
      this.posesByStep.get(step).push(pose);
    });
    this.heldSteps = [...this.posesByStep.keys()].sort((a, b) => a - b);
    this.heldTracks = [...new Set(this.tracks)].sort((a, b) => a - b);
    this.partial = this.heldSteps.length < this.stepCount;
    this.pictured = Object.keys(this.pictures).length > 0;
    this.stepTitle = this.video ? "Frame" : "Pose, in the file's order";
  }

  // Everything that is known about one point, in pixels; NaN where it is not known.
  point(pose, keypoint) {
    const i = keypoint * this.rows.length + pose;
    const unit = this.units[pose];
    const c = this.channels;
    const after = [c.x[i] * unit, c.y[i] * unit];
    const mark = STYLE.marks[c.mark[i]];
    const confidence = c.confidence[i] / 100;
    const faint = this.scores !== null && c.passed[i] <= this.scores.faint;
    return {
      pose,
      step: this.steps[pose],
      keypoint,
      after,
      before: [after[0] + c.backX[i] * unit, after[1] + c.backY[i] * unit],
      moved: Math.hypot(c.backX[i], c.backY[i]) * unit,
      depth: 4 * c.depth[i] * unit,
      spread: [c.spreadX[i] * unit, c.spreadY[i] * unit],
      correlation: c.correlation[i] / 10,
      confidence,
      mark,
      // It is marked only because its whole pose came from another track.
      retracked: mark === IDENTITY && Number.isNaN(confidence) && !!this.earlierAnimal(pose),
      // Its new score, rounded down, if that is a lower one.
      lowered: c.gained[i] < 0 ? (this.scores?.cutoffs[c.passed[i] + c.gained[i] - 1] ?? 0) : NaN,
      supported: c.supported?.[i] > 0,
      faint: { before: faint, after: confidence >= 0 ? confidence < STYLE.faintScore : faint },
    };
  }

  points(pose) {
    return this.names.map((_, keypoint) => this.point(pose, keypoint));
  }

  // One keypoint's x and y in these poses, before and after; NaN where it fails this cutoff.
  passing(poses, keypoint, cutoff) {
    const { x, y, backX, backY, passed, gained } = this.channels;
    const blank = () => new Float32Array(poses.length).fill(NaN);
    const [before, after] = [0, 1].map(() => ({ x: blank(), y: blank() }));
    const least = this.scores ? cutoff + 1 : -Infinity;
    poses.forEach((pose, place) => {
      if (pose === undefined) return;
      const i = keypoint * this.rows.length + pose;
      const unit = this.units[pose];
      if (passed[i] >= least) {
        before.x[place] = (x[i] + backX[i]) * unit;
        before.y[place] = (y[i] + backY[i]) * unit;
      }
      if (passed[i] + gained[i] >= least) {
        after.x[place] = x[i] * unit;
        after.y[place] = y[i] * unit;
      }
    });
    return { before, after };
  }

  // The longer side of the box around a refined pose.
  size(pose) {
    return Math.max(...(boxAround(this.points(pose).map((point) => point.after))?.size ?? [NaN]));
  }

  // The same animal's pose a frame earlier, if there is one.
  previous(pose) {
    const track = this.tracks[pose];
    return this.video && track >= 0 ? this.poseOfTrack(this.steps[pose] - 1, track) : undefined;
  }

  // One animal's poses in order of time. Among stills, or with no `track`, all of them.
  posesOf(track, tracks = this.tracks) {
    const all = !this.video || track === undefined;
    const poses = [...this.steps.keys()].filter((pose) => all || tracks[pose] === track);
    return poses.sort((a, b) => this.steps[a] - this.steps[b]);
  }

  // The animal whose track had this pose in the input, if that was another.
  earlierAnimal(pose) {
    const given = this.givenTracks[pose];
    return given === this.tracks[pose] ? undefined : this.trackNames[given];
  }

  posesAt(step) {
    return this.posesByStep.get(step) ?? [];
  }

  // The pictures around each animal of a frame, with that of `pose` last, to lie on top.
  picturesOf(step, pose) {
    const others = this.posesAt(step).filter((other) => other !== pose);
    return [...others, pose].map((each) => this.pictures[this.rows[each]]).filter(Boolean);
  }

  poseOfRow(row) {
    return firstAtLeast(this.rows, row);
  }

  poseOfTrack(step, track) {
    return this.posesAt(step).find((pose) => this.tracks[pose] === track);
  }

  bodyOf(keypoint) {
    return this.bodies.find((body) => body.columns.includes(keypoint));
  }

  // The held step that is next from `step` in `direction`, or the nearest if that is 0.
  heldStep(step, direction = 0) {
    const place = Math.min(firstAtLeast(this.heldSteps, step), this.heldSteps.length - 1);
    const later = this.heldSteps[place];
    const earlier = later <= step ? later : this.heldSteps[Math.max(place - 1, 0)];
    if (direction === 0) return step - earlier < later - step ? earlier : later;
    return direction > 0 ? later : earlier;
  }

  // The runs of consecutive held steps, as [first, last].
  stretches() {
    const runs = [];
    for (const step of this.heldSteps) {
      if (runs.at(-1)?.[1] === step - 1) runs.at(-1)[1] = step;
      else runs.push([step, step]);
    }
    return runs;
  }

  // The runs of steps that were left out to keep the page small.
  unheld() {
    if (!this.partial) return [];
    const ends = [this.timeline.first - 1, ...this.heldSteps, this.timeline.last + 1];
    return ends.flatMap((step, i) => (ends[i + 1] > step + 1 ? [[step + 1, ends[i + 1] - 1]] : []));
  }

  title(pose) {
    const label = (this.labels ?? this.steps)[pose];
    const place = typeof label === "string" ? label : `${this.labelWord} ${label}`;
    return this.heldTracks.length > 1 ? `${place}, ${this.trackNames[this.tracks[pose]]}` : place;
  }
}

function firstAtLeast(sorted, value, key = (item) => item) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(sorted[middle]) < value) low = middle + 1;
    else high = middle;
  }
  return low;
}

function isPlaced(xy) {
  return Number.isFinite(xy[0] + xy[1]);
}
