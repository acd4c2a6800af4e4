// Selects and folds.

// `node` is given if the boxes were chosen through that ONNX node, and `entry` is where the list stands.
let selection = {boxes: []};

// Leaves the view where it is, so that the second half of a double click lands on the same box.
function select(boxes, node) {
  selection = {boxes, node};
  selection.entry = markInList(selection);
  selection.entry?.button.scrollIntoView({block: "nearest"});
  markInArena(callsOf(boxes));
  drawDetails(selection);
  showTab(boxes.length > 0 || node !== undefined ? "details" : "summary");
  $("details").scrollTop = 0;
  paint();
}

// Selects boxes that may be folded away or out of view.
function goTo(boxes, node) {
  const folded = boxes.map(box => program.blockOf[box]).filter(block => block.folded);
  for (const block of folded) block.folded = false;
  if (folded.length > 0) draw();
  select(boxes, node);
  if (boxes.length > 0) reveal(itemOf[boxes[0]], READABLE_ZOOM);
}

// Selects the item `distance` places after the selected one, or the first item if none is selected.
function selectNeighbour(distance) {
  const current = itemOf[selection.boxes[0]];
  const item = items[items.indexOf(current) + distance] ?? current ?? items[0];
  select(item.boxes);
  reveal(item);
}

// The start of the block takes the place on the screen that the item had.
function toggleFold(item) {
  const block = program.blockOf[item.boxes[0]];
  if (block.boxes.length === 1) return;
  const before = placeOnScreen(item);
  block.folded = !block.folded;
  draw();
  const start = itemOf[block.boxes[0]];
  const after = placeOnScreen(start);
  panBy(before.x - after.x, before.y - after.y);
  select(start.boxes);
}

function foldAll(folded) {
  for (const block of program.blocks) block.folded = folded;
  draw();
  showSelection();
}

function showSelection() {
  fit(READABLE_ZOOM);
  if (selection.boxes.length > 0) reveal(itemOf[selection.boxes[0]]);
}

// Shows another set of shapes, with the same blocks unfolded and the same node selected.
function showVariant(index) {
  const unfolded = new Set(program?.blocks.filter(block => !block.folded).map(block => block.name));
  const node = selection.node ?? callsOf(selection.boxes)[0]?.nodes.at(-1);
  const tab = $("tabs").querySelector("[aria-selected=true]")?.getAttribute("aria-controls");
  selection = {boxes: []};
  loadProgram(index);
  for (const block of program.blocks) block.folded &&= !unfolded.has(block.name);
  gatherEntries();
  search();
  drawSummary();
  drawArena();
  draw();
  select(program.boxesOfNode.get(node) ?? [], node);
  showTab(tab ?? "summary");
  showSelection();
}
