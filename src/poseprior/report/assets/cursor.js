// What the reader is looking at. Every panel listens to it.

const FEWEST_STEPS = 4; // between the ends of the trace, at its closest
const STEPS_AROUND_A_CHANGE = 300;

class Cursor {
  constructor(recording) {
    this.recording = recording;
    this.listeners = [];
    this.step = recording.heldSteps[0];
    this.pose = recording.posesAt(this.step)[0];
    this.track = recording.tracks[this.pose];
    this.body = recording.bodies[0];
    this.keypoint = this.body.columns[0];
    // After a jump to a change, the view widens to show where the point came from.
    this.onChange = false;
    // The one mark to show, if not all.
    this.mark = undefined;
    // The first and last step of the trace. It follows the player, and the player follows it.
    this.window = [recording.timeline.first, recording.timeline.last];
    const [event] = recording.events;
    if (event) this.toPose(recording.poseOfRow(event.row), event.keypoint);
  }

  // The counts of this animal, or of all where it has none of its own.
  get counts() {
    return this.recording.animals[this.track] ?? this.recording.counts;
  }

  get span() {
    return this.window[1] - this.window[0];
  }

  get zoomed() {
    return this.span < this.recording.timeline.last - this.recording.timeline.first;
  }

  shows(mark) {
    return mark !== undefined && mark === (this.mark ?? mark);
  }

  listen(listener) {
    this.listeners.push(listener);
  }

  // For a panel that is slow to draw: calls `listener` only when one of `values()` has changed.
  watch(values, listener) {
    let seen;
    this.listen(() => {
      const now = values();
      if (seen?.every((value, place) => value === now[place])) return;
      seen = now;
      listener();
    });
  }

  toStep(step, direction = 0) {
    this.step = this.recording.heldStep(step, direction);
    if (!this.recording.video)
      this.track = this.recording.tracks[this.recording.posesAt(this.step)[0]];
    // The pose is undefined while this animal is not in the frame.
    this.pose = this.recording.poseOfTrack(this.step, this.track);
    this.onChange = false;
    this.follow();
    this.tell();
  }

  // Goes to the nearest frame that has this animal.
  toAnimal(track) {
    const distance = (pose) => Math.abs(this.recording.steps[pose] - this.step);
    this.toPose(
      this.recording.posesOf(track).reduce((a, b) => (distance(b) < distance(a) ? b : a)),
    );
  }

  toPose(pose, keypoint = this.keypoint) {
    this.pose = pose;
    this.step = this.recording.steps[pose];
    this.track = this.recording.tracks[pose];
    this.onChange = true;
    this.follow();
    this.toKeypoint(keypoint);
  }

  toEvent(event) {
    if (this.recording.video) this.centre(event.step, Math.min(this.span, STEPS_AROUND_A_CHANGE));
    this.toPose(this.recording.poseOfRow(event.row), event.keypoint);
  }

  // Takes the frame, keypoint and window of a cursor in another view.
  toPlaceOf({ recording, step, keypoint, window, span }) {
    const same = this.recording.names.indexOf(recording.names[keypoint]);
    this.centre((window[0] + window[1]) / 2, span);
    this.toStep(step);
    if (same >= 0) this.toKeypoint(same);
  }

  toKeypoint(keypoint) {
    this.keypoint = keypoint;
    this.body = this.recording.bodyOf(keypoint) ?? this.body;
    this.tell();
  }

  toMark(mark) {
    this.mark = mark;
    this.tell();
  }

  toWindow([first, last]) {
    this.centre((first + last) / 2, last - first);
    const step = this.recording.heldStep(Math.round((this.window[0] + this.window[1]) / 2));
    if (!this.inWindow(this.step) && this.inWindow(step)) this.toStep(step);
    else this.tell();
  }

  // Widens the window by `factor`, and keeps `step` where it is on the screen.
  zoom(factor, step = this.step) {
    const span = this.allowed((this.span + 1) * factor - 1);
    const first = step + 0.5 - ((step + 0.5 - this.window[0]) * (span + 1)) / (this.span + 1);
    this.toWindow([first, first + span]);
  }

  inWindow(step) {
    return Math.abs(step - (this.window[0] + this.window[1]) / 2) < (this.span + 1) / 2;
  }

  follow() {
    if (!this.inWindow(this.step)) this.centre(this.step, this.span);
  }

  allowed(span) {
    const { first, last } = this.recording.timeline;
    return Math.min(Math.max(span, FEWEST_STEPS), last - first);
  }

  centre(step, wanted) {
    const { first, last } = this.recording.timeline;
    const span = this.allowed(wanted);
    const start = clamp(step - span / 2, first, last - span);
    this.window = [start, start + span];
  }

  tell() {
    for (const listener of this.listeners) listener();
  }
}
