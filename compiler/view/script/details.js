// The panel's tabs, and what it shows of the selection.

function showTab(id) {
  for (const tab of $("tabs").children) {
    const panel = $(tab.getAttribute("aria-controls"));
    panel.hidden = panel.id !== id;
    tab.setAttribute("aria-selected", panel.id === id);
  }
}

function drawDetails({boxes, node}) {
  const panel = $("details");
  const calls = callsOf(boxes);
  panel.replaceChildren();
  if (program.fates.has(node)) {
    const {op, label} = nodeNamed.get(node);
    add(panel, "h2", {}, label);
    add(panel, "p", {}, `This ${op} ${program.fates.get(node)}.`);
  }
  if (calls.length === 1) {
    describeCall(panel, calls[0]);
  } else if (calls.length > 1) {
    if (!program.fates.has(node)) add(panel, "h2", {}, nodeNamed.get(node)?.label ?? calls[0].block);
    const figures = [counted(calls.length, "call"), `estimated ${timeText(secondsOf(calls))}`, hostText(calls)];
    add(panel, "p", {}, figures.filter(Boolean).join(", "));
    addCallTable(panel, calls);
  } else if (boxes.length > 0) {
    const {name, side, type} = portOf(boxes[0]);
    add(panel, "h2", {}, name);
    add(panel, "p", {}, `An ${side} of the model: ${type}`);
    describeSizes(panel, type.match(/\bn\d+/g) ?? []);
  } else if (node === undefined) {
    add(panel, "p", {class: "faint"}, "Select a box in the graph, or a node in the list.");
  }
}

function factsOf(call) {
  const labels = call.nodes.map(name => nodeNamed.get(name)?.label ?? name);
  const facts = labels.length > 0 ? [`From ${labels.join(", ")}`, ...call.facts] : [...call.facts];
  if (program.hasErrors) facts.push(`Own error ${errorText(call.error)}`);
  return facts;
}

function describeCall(panel, call) {
  add(panel, "h2", {}, call.name);
  for (const fact of factsOf(call)) add(panel, "p", {}, fact);
  for (const [name, type] of call.tensors) add(panel, "p", {}, `Computes ${name}: ${type}`);
  describeSizes(panel, call.sizes);
  addPairs(panel, "L0 steps, with estimated tiling", call.steps);
  addPairs(panel, "Arguments", call.arguments);
  add(panel, "h3", {}, "C++");
  add(panel, "pre", {}, call.cppLines.map(line => line.replace(/^ +/, "  ")).join("\n"));
}

function describeSizes(panel, names) {
  if (names.length === 0) return;
  add(panel, "h3", {}, "Run-time sizes");
  addSizeTable(panel, [...new Set(names)].map(name => program.sizes.get(name)), FEW_ROWS);
}
