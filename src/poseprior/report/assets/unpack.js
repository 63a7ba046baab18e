// Reads what section.py wrote.

async function unsqueeze(element) {
  const text = atob(element.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unsqueezeText(element) {
  return new TextDecoder().decode(await unsqueeze(element));
}

// Returns a file's facts, and each channel as numbers laid out keypoint by keypoint.
async function unpack(element) {
  const bytes = await unsqueeze(element);
  const lineEnd = bytes.indexOf(10);
  const facts = JSON.parse(new TextDecoder().decode(bytes.subarray(0, lineEnd)));
  facts.rows = runningTotal(facts.rows);
  facts.steps = runningTotal(facts.steps);
  const size = 4 * facts.rows.length * facts.names.length;
  const channels = facts.channels.map((name, place) => {
    const start = lineEnd + 1 + place * size;
    return [name, readPlanes(bytes.subarray(start, start + size), facts.rows.length)];
  });
  return { facts, channels: Object.fromEntries(channels) };
}

function runningTotal(differences) {
  let total = 0;
  return differences.map((difference) => (total += difference));
}

function readPlanes(planes, poses) {
  const n = planes.length / 4;
  const values = new Float32Array(n);
  for (let start = 0; start < n; start += poses) {
    let value = 0;
    for (let i = start; i < start + poses; i++) {
      const code =
        planes[i] | (planes[n + i] << 8) | (planes[2 * n + i] << 16) | (planes[3 * n + i] << 24);
      value += code & 2 ? -(code >>> 2) : code >>> 2;
      values[i] = code & 1 ? NaN : value;
    }
  }
  return values;
}
