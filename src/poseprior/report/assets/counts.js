// How often each animal and each keypoint was repaired, over the whole file.

// How many of an animal's points have each mark.
function markTotals(counts) {
  return STYLE.marks.map((_, place) => sum(counts.marked.map((marked) => marked[place])));
}

function showAnimals(recording, cursor) {
  const animals = Object.entries(recording.animals);
  const rows = animals.map(([track, counts]) => {
    const totals = markTotals(counts);
    const repaired = sum(totals.slice(0, -1)) / Math.max(sum(counts.shown), 1);
    const onclick = () => {
      cursor.toAnimal(Number(track));
      revealPlayer();
    };
    const words = (total, place) =>
      STYLE.marks[place] === IDENTITY && counts.switched
        ? `${counted(total, "point")}, ${counted(counts.switched, "pose")}`
        : grouped(total);
    const held = recording.heldTracks.includes(Number(track));
    return make(
      "tr",
      {},
      make("td", {}, held ? make("button", { onclick }, counts.name) : counts.name),
      numberCell(grouped(counts.poses)),
      numberCell(percent(repaired, 1)),
      ...totals.map((total, place) => numberCell(words(total, place), "minor")),
    );
  });
  const others = recording.counts.poses - sum(animals.map(([, counts]) => counts.poses));
  const rest = others
    ? [make("tr", {}, make("td", {}, "others"), numberCell(grouped(others)))]
    : [];
  byId("animals").hidden = !animals.length;
  byId("animal-counts").replaceChildren(...rows, ...rest);
  cursor.watch(
    () => [cursor.counts],
    () => {
      rows.forEach((row, place) => (row.ariaCurrent = animals[place][1] === cursor.counts));
      fillAll(".animal-name", cursor.counts.name && ` (${cursor.counts.name})`);
    },
  );
}

function showKeypoints(recording, cursor) {
  const draw = () => {
    const { marked, poses } = cursor.counts;
    const shares = marked.map((counts) => counts.map((count) => count / Math.max(poses, 1)));
    const order = [...shares.keys()].sort((a, b) => sum(shares[b]) - sum(shares[a]));
    const rows = order.map((keypoint) => {
      const parts = STYLE.marks.map((mark, place) => {
        const share = shares[keypoint][place];
        const part = make("i", { title: `${mark.word}: ${percent(share, 1)} of poses` });
        const width = `${(100 * share) / (sum(shares[order[0]]) || 1)}%`;
        Object.assign(part.style, { width, background: mark.colour });
        return part;
      });
      return make(
        "button",
        { onclick: () => revealTrace(cursor, keypoint) },
        make("span", {}, recording.names[keypoint]),
        make("span", { className: "bar" }, ...parts),
        make("span", { className: "number" }, percent(sum(shares[keypoint]), 1)),
      );
    });
    byId("keypoints").replaceChildren(...rows);
  };
  cursor.watch(() => [cursor.counts], draw);
}

function revealTrace(cursor, keypoint) {
  cursor.toKeypoint(keypoint);
  byId("traces").scrollIntoView({ block: "center" });
}
