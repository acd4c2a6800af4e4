// Places the items. This is the twin of layout.py, less its care for chains of work on weights, as L0 steps have.
const {LINE_HEIGHT, PADDING, GAP, LANE_WIDTH} = data.geometry;

const ruler = document.createElement("canvas").getContext("2d");
ruler.font = "bold 11px ui-monospace, monospace";  // as page.css has a box's first line

// Sets each item's place and size. Returns the arrows, and the bounds of it all.
function layOut(items) {
  assignLayers(items);
  const layers = [];
  for (const item of items) {
    item.width = largest(item.lines.map(line => ruler.measureText(line).width)) + 2 * PADDING;
    item.height = item.lines.length * LINE_HEIGHT + PADDING;
    layers[item.layer] ??= [];
    layers[item.layer].push(item);
  }

  const tops = [0];
  const rights = [];
  for (const members of layers) {
    rights.push(arrangeLayer(members));
    for (const item of members) item.y = tops.at(-1);
    tops.push(tops.at(-1) + largest(members.map(item => item.height)) + GAP);
  }

  const edges = [];
  for (const end of items) {
    for (const [start, carriesIndices] of end.sources) edges.push({start, end, carriesIndices});
  }
  const layersCrossed = edge => edge.end.layer - edge.start.layer;
  edges.sort((a, b) => layersCrossed(a) - layersCrossed(b));
  const arrows = edges.map(edge => route(edge, tops, rights));

  const left = -largest(items.map(item => item.width / 2 - item.x));
  return {arrows, bounds: {left, right: largest(rights), bottom: tops.at(-1) - GAP}};
}

// An item's layer is its longest path from an input. A call that reads nothing stands just above its first reader.
function assignLayers(items) {
  const firstRead = new Map();
  for (const item of items) {
    item.layer = largest([...item.sources.keys()].map(source => source.layer + 1));
    for (const source of item.sources.keys()) {
      firstRead.set(source, Math.min(firstRead.get(source) ?? Infinity, item.layer));
    }
  }
  for (const [item, layer] of firstRead) {
    if (item.sources.size === 0 && item.calls.length > 0) item.layer = layer - 1;
  }
}

// Sets the x of each item of one layer, and returns the layer's right edge.
function arrangeLayer(members) {
  for (const item of members) {
    const above = [...item.sources.keys()].filter(source => source.layer === item.layer - 1);
    item.preferredX = above.length > 0 ? sum(above.map(source => source.x)) / above.length : 0;
  }
  members.sort((a, b) => a.preferredX - b.preferredX);
  let right = -Infinity;
  for (const item of members) {
    item.x = Math.max(item.preferredX, right + GAP + item.width / 2);
    right = item.x + item.width / 2;
  }
  const drift = sum(members.map(item => item.x - item.preferredX)) / members.length;
  for (const item of members) item.x -= drift;
  return right - drift;
}

// Returns an arrow. One that skips layers takes a new lane, by which it widens those layers in `rights`.
function route({start, end, carriesIndices}, tops, rights) {
  const bend = (from, to, top) => `C${from} ${top + GAP * 0.6} ${to} ${top} ${to} ${top + GAP - 5}v5`;
  const belowStart = tops[start.layer + 1] - GAP;
  const aboveEnd = end.y - GAP;
  let path = `M${start.x} ${start.y + start.height}V${belowStart}`;
  let x = start.x;
  if (end.layer > start.layer + 1) {
    x = largest(rights.slice(start.layer + 1, end.layer), -Infinity) + LANE_WIDTH;
    rights.fill(x, start.layer + 1, end.layer);
    path += `${bend(start.x, x, belowStart)}V${aboveEnd}`;
  }
  return {path: path + bend(x, end.x, aboveEnd), carriesIndices};
}
