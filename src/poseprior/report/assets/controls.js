// Playing, stepping and scrubbing, and the choice of animal.

// Returns a function that stops the playing.
function showControls(recording, cursor) {
  const [slider, play] = [byId("slider"), byId("play")];
  const { first, last } = recording.timeline;
  Object.assign(slider, { min: first, max: last });

  let request;
  const pause = () => {
    request = cancelAnimationFrame(request);
    play.textContent = "Play";
  };
  const start = () => {
    const steps = recording.heldSteps;
    if (cursor.step === steps.at(-1)) cursor.toStep(steps[0]);
    let [owed, then] = [0, undefined];
    const advance = (now) => {
      // A tab in the background gets no frames, and should not leap ahead when it returns.
      owed += (Math.min(now - (then ?? now), 250) / 1000) * Number(byId("speed").value);
      then = now;
      const place = Math.min(firstAtLeast(steps, cursor.step) + Math.floor(owed), steps.length - 1);
      owed %= 1;
      request = requestAnimationFrame(advance);
      if (steps[place] !== cursor.step) cursor.toStep(steps[place]);
      if (place === steps.length - 1) pause();
    };
    play.textContent = "Pause";
    request = requestAnimationFrame(advance);
  };
  const move = (step, direction) => {
    pause();
    cursor.toStep(step, direction);
  };

  play.onclick = () => (request ? pause() : start());
  byId("previous").onclick = () => move(cursor.step - 1, -1);
  byId("next").onclick = () => move(cursor.step + 1, 1);
  slider.oninput = () => {
    const distance = Number(slider.value) - cursor.step;
    // An arrow key must be able to leave a stretch, where the nearest frame is the present one.
    move(Number(slider.value), Math.abs(distance) === 1 ? distance : 0);
  };
  cursor.listen(() => {
    if (cursor.onChange) pause();
    slider.value = cursor.step;
    byId("position").value = recording.video
      ? `frame ${cursor.step}`
      : recording.title(cursor.pose);
  });
  showSubjects(recording, cursor);
  pause();
  return pause;
}

function showSubjects(recording, cursor) {
  const [animal, body] = [byId("animal"), byId("body")];
  animal.replaceChildren(...recording.heldTracks.map((t) => option(recording.trackNames[t], t)));
  body.replaceChildren(...recording.bodies.map(({ name }, place) => option(name, place)));
  animal.parentElement.hidden = !recording.video || animal.length < 2;
  body.parentElement.hidden = body.length < 2;
  animal.onchange = () => cursor.toAnimal(Number(animal.value));
  body.onchange = () => cursor.toKeypoint(recording.bodies[body.value].columns[0]);
  cursor.listen(() => {
    animal.value = cursor.track;
    body.value = recording.bodies.indexOf(cursor.body);
  });
}
