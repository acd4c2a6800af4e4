// Draws `data`, which page.py gathers. Text from the model only ever goes into textContent.
//
// A box is an input, a call or an output, known by its index in `data.boxes`. A block is a run of calls that fold
// together. An item is what is drawn: one box, or all the boxes of a folded block.
const {CHARACTER_WIDTH, LINE_HEIGHT, PADDING, GAP, LANE_WIDTH} = data.geometry;
const READABLE_ZOOM = 0.7;       // the least at which labels can be read
const MOST_CALLS_UNFOLDED = 24;  // a larger program opens with its blocks folded
const LARGE_GRAPH = 500;         // items
const LEAST_DRAG = 5;            // pixels; a shorter movement is a click
const KEY_PAN = 80;              // pixels

const $ = id => document.getElementById(id);
const callOf = box => data.calls[box - data.firstCall];  // undefined for an input or an output
const callsOf = boxes => boxes.map(callOf).filter(call => call !== undefined);
const largest = (numbers, least = 0) => numbers.reduce((a, b) => Math.max(a, b), least);
const sum = numbers => numbers.reduce((a, b) => a + b, 0);
const matches = (call, query) => [call.name, ...call.nodes].some(text => text.toLowerCase().includes(query));

function timeText(seconds) {
  return seconds >= 1e-3 ? `${(seconds * 1e3).toFixed(2)} ms` : `${(seconds * 1e6).toFixed(1)} us`;
}

function add(parent, tag, attributes = {}, text = "") {
  const child = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

// A block is a run of consecutive calls in a topological order, so folding one can never make a cycle.
const blocks = [];
const blockOf = [];
for (const box of data.order) {
  const name = callOf(box)?.block;
  if (name && blocks.at(-1)?.name === name) {
    blocks.at(-1).boxes.push(box);
  } else {
    blocks.push({name, boxes: [box], folded: data.calls.length > MOST_CALLS_UNFOLDED});
  }
  blockOf[box] = blocks.at(-1);
}

const boxesOfNode = new Map(data.nodes.map(([name]) => [name, []]));
for (const [index, call] of data.calls.entries()) {
  for (const name of call.nodes) boxesOfNode.get(name)?.push(index + data.firstCall);
}

const graph = $("graph");
const buttons = new Map();  // of the list of ONNX nodes, by name
let items = [];
let itemOf = [];
let bounds;
let selectedBoxes = [];
let currentButton;
let view = {x: 0, y: 0, zoom: 1};

// Items and their layout

function gatherItems() {
  items = [];
  itemOf = [];
  for (const block of blocks) {
    if (block.folded) {
      addItem(block, block.boxes);
    } else {
      for (const box of block.boxes) addItem(block, [box]);
    }
  }
}

function addItem(block, boxes) {
  const calls = callsOf(boxes);
  const seconds = sum(calls.map(call => call.seconds));
  const slowest = data.boxes[boxes.reduce((a, b) => callOf(b)?.seconds > callOf(a)?.seconds ? b : a)];
  const isBlock = boxes.length > 1;
  const lines = isBlock ? foldedLines(block, seconds) : slowest.lines;
  const item = {boxes, calls, seconds, isBlock, lines, kind: slowest.kind, sources: new Map()};
  for (const box of boxes) itemOf[box] = item;
  for (const [box, carriesIndices] of boxes.flatMap(box => data.boxes[box].sources)) {
    const source = itemOf[box];
    if (source === item) continue;
    const onlyIndicesSoFar = item.sources.get(source) ?? true;
    item.sources.set(source, carriesIndices && onlyIndicesSoFar);
  }
  items.push(item);
}

function foldedLines(block, seconds) {
  const lines = [`+ ${block.name}`, `${block.boxes.length} calls, est. ${timeText(seconds)}`];
  const chained = block.boxes.find(box => data.boxes[box].chain);
  if (chained !== undefined) lines.push(`with ${callOf(chained).name}:`, data.boxes[chained].chain);
  return lines;
}

// Places the items and returns the arrows. This is the twin of layout.py, less its care for work on weights, which
// only L0 steps need.
function layOut() {
  const layers = [];
  for (const item of items) {
    item.layer = largest([...item.sources.keys()].map(source => source.layer + 1));
    item.width = largest(item.lines.map(line => line.length)) * CHARACTER_WIDTH + 2 * PADDING;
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
  bounds = {left, right: largest(rights), bottom: tops.at(-1)};
  return arrows;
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

// Drawing

function draw() {
  gatherItems();
  const scene = $("scene");
  scene.replaceChildren();
  for (const arrow of layOut()) {
    add(scene, "path", {d: arrow.path, class: arrow.carriesIndices ? "arrow indices" : "arrow"});
  }
  for (const item of items) {
    const transform = `translate(${item.x} ${item.y})`;
    item.element = add(scene, "g", {transform, class: item.isBlock ? "block" : "call"});
    item.element.item = item;
    item.rect = add(item.element, "rect", {x: -item.width / 2, width: item.width, height: item.height});
  }
  addLabels();
  paint();
}

// Text is what makes a large graph slow to open, so there an item gets its label only once that can be read.
function addLabels() {
  const top = -view.y / view.zoom - 100;
  const bottom = top + innerHeight / view.zoom + 200;
  for (const item of items) {
    const isReadable = view.zoom > 0.2 && item.y > top && item.y < bottom;
    if (item.hasLabel || (items.length >= LARGE_GRAPH && !isReadable)) continue;
    item.lines.forEach((line, index) => add(item.element, "text", {y: (index + 1) * LINE_HEIGHT}, line));
    item.hasLabel = true;
  }
}

function heatColour(share) {
  return `color-mix(in srgb, var(--hot) ${100 * share}%, var(--none))`;
}

// Colours the items by unit, time or error, and marks the selection and the search.
function paint() {
  const mode = $("colour").value;
  const query = $("search").value.toLowerCase();
  const selectedItems = new Set(selectedBoxes.map(box => itemOf[box]));
  const measure = item => mode === "time" ? item.seconds : largest(item.calls.map(call => call.error ?? 0));
  const most = largest(items.map(measure)) || 1;
  for (const item of items) {
    const showsHeat = mode !== "unit" && item.calls.length > 0;
    item.rect.style.fill = showsHeat ? heatColour(measure(item) / most) : `var(--${item.kind})`;
    item.element.classList.toggle("lit", selectedItems.has(item));
    item.element.classList.toggle("dim", query !== "" && !item.calls.some(call => matches(call, query)));
  }
  drawLegend(mode, most);
}

function drawLegend(mode, most) {
  const addKey = (text, fill) => add($("legend"), "span", {class: "key", style: `background: ${fill}`}, text);
  $("legend").replaceChildren();
  if (mode === "unit") {
    for (const unit of ["cube", "vector", "scalar"]) addKey(unit, `var(--${unit})`);
  } else {
    addKey("0", heatColour(0));
    addKey(mode === "time" ? timeText(most) : most.toExponential(1), heatColour(1));
  }
}

function drawArena() {
  $("arena").setAttribute("viewBox", `0 0 ${data.calls.length || 1} 100`);
  for (const piece of data.pieces) {
    const firstBox = piece.first + data.firstCall;
    const height = 100 * piece.bytes / data.arenaBytes;
    const rect = add($("arena"), "rect", {
      x: piece.first,
      width: piece.last - piece.first + 1,
      y: 100 - height - 100 * piece.start / data.arenaBytes,
      height,
      fill: `var(--${data.boxes[firstBox].kind})`,
    });
    add(rect, "title", {}, `${piece.name}: ${piece.bytes.toLocaleString("en")} bytes`);
    rect.onclick = () => selectUnfolded([firstBox]);
  }
  $("top").textContent = data.arenaBytes.toLocaleString("en");
  add($("arena"), "rect", {id: "now", height: 100, width: 0});
}

function drawNodeList() {
  for (const [name, op] of data.nodes) {
    const boxes = boxesOfNode.get(name);
    const attributes = {title: `${op} ${name}`, tabindex: -1, class: boxes.length === 0 ? "faint" : ""};
    const button = add($("nodes"), "button", attributes, name);
    button.onclick = () => selectUnfolded(boxes, name);
    buttons.set(name, button);
  }
}

// Panning and zooming

function move(x, y, zoom = view.zoom) {
  view = {x, y, zoom};
  $("scene").setAttribute("transform", `translate(${x} ${y}) scale(${zoom})`);
  addLabels();
}

function panBy(dx, dy) {
  move(view.x + dx, view.y + dy);
}

function zoomBy(factor, x = graph.clientWidth / 2, y = graph.clientHeight / 2) {
  const allowed = Math.min(Math.max(view.zoom * factor, 0.002), 4) / view.zoom;
  move(x - (x - view.x) * allowed, y - (y - view.y) * allowed, view.zoom * allowed);
}

// Shows the whole graph, or its start if the whole would need a zoom below `leastZoom`.
function fit(leastZoom = 0) {
  const {clientWidth: width, clientHeight: height} = graph;
  const fitting = Math.min(width / (bounds.right - bounds.left + 40), height / (bounds.bottom + 20), 1.2);
  const zoom = Math.max(fitting, leastZoom);
  const centre = fitting > leastZoom ? (bounds.left + bounds.right) / 2 : 0;
  move(width / 2 - centre * zoom, 16, zoom);
}

function reveal(item, leastZoom) {
  const {clientWidth: width, clientHeight: height} = graph;
  const zoom = Math.max(view.zoom, leastZoom);
  const x = view.x + item.x * zoom;
  const y = view.y + item.y * zoom;
  const isOutside = x < 60 || x > width - 60 || y < 0 || y > height - 70;
  if (isOutside || zoom > view.zoom) move(width / 2 - item.x * zoom, height / 2 - item.y * zoom, zoom);
}

// Selecting

// `node` is given if the boxes were chosen through that ONNX node.
function select(boxes, node) {
  selectedBoxes = boxes;
  const calls = callsOf(boxes);
  markNodes(node ? [node] : calls.flatMap(call => call.nodes));
  if (boxes.length > 0) reveal(itemOf[boxes[0]], node ? READABLE_ZOOM : 0);
  $("now").setAttribute("x", calls.length > 0 ? boxes[0] - data.firstCall : 0);
  $("now").setAttribute("width", calls.length > 0 ? largest(boxes) - boxes[0] + 1 : 0);
  showDetails(boxes, node);
  paint();
}

function markNodes(names) {
  const marked = new Set(names);
  for (const [name, button] of buttons) button.classList.toggle("lit", marked.has(name));
  currentButton = buttons.get(names[0]);
  currentButton?.scrollIntoView({block: "nearest"});
}

function showDetails(boxes, node) {
  const calls = callsOf(boxes);
  $("details").replaceChildren();
  if (calls.length === 0) {
    add($("details"), "p", {}, node ? `${node} ${data.noCall}.` : data.boxes[boxes[0]].lines.join(": "));
  } else if (calls.length > 1 && !node) {
    const nameInBlock = call => call.nodes.at(-1).split(`${call.block}/`).at(-1);
    const rows = calls.map(call => [call.name, nameInBlock(call), `est. ${timeText(call.seconds)}`]);
    showTable(blockOf[boxes[0]].name, rows);
  } else {
    calls.forEach(showCall);
  }
}

function showTable(title, rows) {
  add($("details"), "h3", {}, title);
  const table = add($("details"), "table");
  for (const cells of rows) {
    const row = add(table, "tr");
    for (const cell of cells) add(row, "td", {}, cell);
  }
}

function showCall(call) {
  add($("details"), "h2", {}, call.name);
  const facts = [`From ${call.nodes.join(", ")}`, ...call.facts];
  if (call.error !== null) facts.push(`Own error ${call.error.toExponential(1)}`);
  for (const fact of facts) add($("details"), "p", {}, fact);
  showTable("L0 steps, with estimated tiling", call.steps);
  showTable("Arguments", call.arguments);
  add($("details"), "h3", {}, "C++");
  add($("details"), "pre", {}, call.cpp.replace(/^ +/gm, "  "));
}

function selectUnfolded(boxes, node) {
  const folded = boxes.map(box => blockOf[box]).filter(block => block.folded);
  for (const block of folded) block.folded = false;
  if (folded.length > 0) draw();
  select(boxes, node);
}

// Selects the item `distance` places after the selected one, or the first item if none is selected.
function selectNeighbour(distance) {
  const current = itemOf[selectedBoxes[0]];
  const neighbour = items[items.indexOf(current) + distance];
  select((neighbour ?? current ?? items[0]).boxes);
}

function toggleFold(item) {
  const block = blockOf[item.boxes[0]];
  block.folded = !block.folded;
  draw();
  select(itemOf[block.boxes[0]].boxes);
}

function foldAll(folded) {
  for (const block of blocks) block.folded = folded;
  draw();
  fit(READABLE_ZOOM);
}

// Events

$("search").oninput = () => {
  currentButton = undefined;
  const query = $("search").value.toLowerCase();
  for (const [name, button] of buttons) {
    const nodeMatches = button.title.toLowerCase().includes(query);
    const callMatches = boxesOfNode.get(name).some(box => matches(callOf(box), query));
    button.hidden = !nodeMatches && !callMatches;
  }
  paint();
};

$("search").parentNode.onkeydown = event => {
  if (!["ArrowDown", "Enter", "ArrowUp"].includes(event.key)) return;
  event.preventDefault();
  const shown = [...buttons.values()].filter(button => !button.hidden);
  const position = shown.indexOf(currentButton);
  if (event.key === "ArrowUp") {
    (shown[position - 1] ?? shown.at(-1))?.click();
  } else {
    (shown[position + 1] ?? shown[0])?.click();
  }
};

$("colour").onchange = paint;
$("fit").onclick = () => fit();
$("expand").onclick = () => foldAll(false);
$("collapse").onclick = () => foldAll(true);

const itemAt = event => event.target.closest("g")?.item;
let draggedPixels = 0;

graph.onpointerdown = () => {
  draggedPixels = 0;
};

graph.onpointermove = event => {
  if (event.buttons === 0) return;
  draggedPixels += Math.abs(event.movementX) + Math.abs(event.movementY);
  panBy(event.movementX, event.movementY);
};

graph.onclick = event => {
  const item = itemAt(event);
  if (item && draggedPixels < LEAST_DRAG) select(item.boxes);
};

graph.ondblclick = event => {
  const item = itemAt(event);
  if (item) toggleFold(item);
};

graph.addEventListener("wheel", event => {
  event.preventDefault();
  if (event.ctrlKey || event.metaKey) {
    const {left, top} = graph.getBoundingClientRect();
    zoomBy(Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
  } else {
    panBy(-event.deltaX, -event.deltaY);
  }
}, {passive: false});

graph.onkeydown = event => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;  // the browser's own zoom and history
  const current = itemOf[selectedBoxes[0]];
  switch (event.key) {
    case "ArrowLeft":
      panBy(KEY_PAN, 0);
      break;
    case "ArrowRight":
      panBy(-KEY_PAN, 0);
      break;
    case "ArrowUp":
    case "ArrowDown": {
      const direction = event.key === "ArrowDown" ? 1 : -1;
      if (event.shiftKey) {
        panBy(0, -direction * KEY_PAN);
      } else {
        selectNeighbour(direction);
      }
      break;
    }
    case "Enter":
      if (!current) return;
      toggleFold(current);
      break;
    case "+":
    case "=":
      zoomBy(1.25);
      break;
    case "-":
      zoomBy(0.8);
      break;
    case "0":
      fit();
      break;
    default:
      return;
  }
  event.preventDefault();
};

document.onkeydown = event => {
  if (event.key === "/" && event.target !== $("search")) {
    event.preventDefault();
    $("search").focus();
  }
  if (event.key === "Escape") graph.focus();
};

drawNodeList();
drawArena();
draw();
fit(READABLE_ZOOM);
graph.focus();
