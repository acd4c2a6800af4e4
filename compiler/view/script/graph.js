// Draws and colours the items.
const LARGE_GRAPH = 500;  // items

const graph = $("graph");
let items = [];
let itemOf = [];
let bounds;

function gatherItems() {
  items = [];
  itemOf = [];
  for (const block of program.blocks) {
    if (block.folded) {
      addItem(block, block.boxes);
    } else {
      for (const box of block.boxes) addItem(block, [box]);
    }
  }
}

function addItem(block, boxes) {
  const calls = callsOf(boxes);
  const slowest = program.boxes[boxes.reduce((a, b) => callOf(b)?.seconds > callOf(a)?.seconds ? b : a)];
  const isBlock = boxes.length > 1;
  const lines = isBlock ? foldedLines(block, calls) : slowest.lines;
  const item = {boxes, calls, isBlock, lines, kind: slowest.kind, sources: new Map()};
  for (const box of boxes) itemOf[box] = item;
  for (const [box, carriesIndices] of boxes.flatMap(box => program.boxes[box].sources)) {
    const source = itemOf[box];
    if (source === item) continue;
    const onlyIndicesSoFar = item.sources.get(source) ?? true;
    item.sources.set(source, carriesIndices && onlyIndicesSoFar);
  }
  items.push(item);
}

function foldedLines(block, calls) {
  const time = calls.every(isHostStep) ? "on the host" : `est. ${timeText(secondsOf(calls))}`;
  const lines = [`+ ${block.name}`, `${calls.length} calls, ${time}`];
  if (hostText(calls)) lines.push(hostText(calls));
  const chained = block.boxes.find(box => program.boxes[box].chain);
  if (chained !== undefined) lines.push(`with ${callOf(chained).name}:`, program.boxes[chained].chain);
  return lines;
}

function draw() {
  gatherItems();
  const layout = layOut(items);
  const scene = $("scene");
  bounds = layout.bounds;
  scene.replaceChildren();
  for (const arrow of layout.arrows) {
    add(scene, "path", {d: arrow.path, class: arrow.carriesIndices ? "arrow indices" : "arrow"});
  }
  for (const item of items) {
    const transform = `translate(${item.x} ${item.y})`;
    item.element = add(scene, "g", {transform, class: item.isBlock ? "block" : "call"});
    item.element.classList.toggle("with-host", hostText(item.calls) !== "");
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

// Colours the items, and marks the selection and the search.
function paint() {
  const {fillOf, keys} = {unit: unitColours, time: timeColours, error: errorColours}[$("colour").value]();
  const selectedItems = new Set(selection.boxes.map(box => itemOf[box]));
  for (const item of items) {
    item.rect.style.fill = item.calls.length > 0 ? fillOf(item) : "var(--port)";
    item.element.classList.toggle("lit", selectedItems.has(item));
    item.element.classList.toggle("dim", foundBoxes !== null && !item.boxes.some(box => foundBoxes.has(box)));
  }
  $("legend").replaceChildren();
  for (const [text, fill] of keys) {
    const look = fill === UNMEASURED ? {class: "key unmeasured"} : {class: "key", style: `background: ${fill}`};
    add($("legend"), "span", look, text);
  }
}

// Each of these gives the fill of an item with calls, and the legend as [text, fill].

const UNMEASURED = "url(#unmeasured)";
const heat = share => `color-mix(in srgb, var(--hot) ${100 * share}%, var(--none))`;

function unitColours() {
  const names = {cube: "cube", vector: "vector", scalar: "scalar", host: "host", none: "no kernel"};
  const used = Object.keys(names).filter(kind => program.boxes.some(box => box.kind === kind));
  return {fillOf: item => `var(--${item.kind})`, keys: used.map(kind => [names[kind], `var(--${kind})`])};
}

function timeColours() {
  const most = largest(items.map(item => secondsOf(item.calls)));
  const keys = [["0", heat(0)], [timeText(most), heat(1)]];
  if (program.calls.some(isHostStep)) keys.push(["host", "var(--host)"]);
  const fillOf = item => item.calls.every(isHostStep) ? "var(--host)" : heat(secondsOf(item.calls) / (most || 1));
  return {fillOf, keys};
}

function errorColours() {
  const ranksOf = calls => calls.map(call => errorRank(call.error));
  const ranks = ranksOf(program.calls);
  const most = largest(ranks.filter(Number.isFinite));
  const keys = program.hasErrors ? [["0", heat(0)], [errorText(most), heat(1)]] : [];
  if (ranks.includes(Infinity)) keys.push(["infinite or NaN", "var(--endless)"]);
  if (program.calls.some(call => call.error === null)) keys.push([errorText(null), UNMEASURED]);

  function fillOf(item) {
    if (item.calls.every(call => call.error === null)) return UNMEASURED;
    const worst = largest(ranksOf(item.calls));
    return worst === Infinity ? "var(--endless)" : heat(worst / (most || 1));
  }
  return {fillOf, keys};
}
