// The list of inputs, nodes and outputs, and the search through all that the page shows of them.
const CONTEXT = 10;  // characters shown before a match

let entries = [];       // each has a label, its boxes, and perhaps the name of an ONNX node
let listed = [];        // the entries that the list shows, each with its button
let foundBoxes = null;  // a set, while there is a query

function gatherEntries() {
  const ports = side => [...program.ports]
                            .filter(([, port]) => port.side === side)
                            .map(([box, port]) => ({label: `${port.name} (${side})`, boxes: [box], texts: []}));
  const nodes = data.nodes.map(({name, op, label}) => ({
                                 label,
                                 node: name,
                                 boxes: program.boxesOfNode.get(name),
                                 texts: [op, program.fates.get(name) ?? ""],
                               }));
  const nodeless = program.calls.filter(call => call.nodes.length === 0)
                       .map(call => ({label: call.name, boxes: [call.box], texts: []}));
  entries = [...ports("input"), ...nodes, ...nodeless, ...ports("output")];
}

function textsOf(box) {
  const call = callOf(box);
  if (!call) return [portOf(box).type];
  call.texts ??= [
    call.name,
    call.block,
    ...[...call.tensors, ...call.steps, ...call.arguments].map(pair => pair.join(": ")),
    ...factsOf(call),
    ...call.sizes.map(name => `${name}: ${sizeDefinition(program.sizes.get(name))}`),
    ...program.doubts.filter(doubt => doubt.calls.includes(call.position)).map(doubt => doubt.text),
    ...program.boxes[box].lines,
    program.boxes[box].kind,
    ...call.cppLines,
  ];
  return call.texts;
}

// Returns the first text that holds the query, from just before the match.
function excerpt(texts, query) {
  const text = texts.find(text => text.toLowerCase().includes(query));
  if (text === undefined) return undefined;
  const start = text.toLowerCase().indexOf(query) - CONTEXT;
  return start > 0 ? `\u2026${text.slice(start)}` : text;
}

// Lists the entries whose own name matches, and then those that match elsewhere, each with the text that did.
function search() {
  const typed = $("search").value.trim();
  const query = typed.toLowerCase();
  const excerpts = query ? program.boxes.map((_, box) => excerpt(textsOf(box), query)) : [];
  const byName = [];
  const elsewhere = [];
  for (const entry of entries) {
    if (entry.label.toLowerCase().includes(query)) {
      byName.push(entry);
      continue;
    }
    const hits = entry.boxes.filter(box => excerpts[box] !== undefined);
    const ownReason = excerpt(entry.texts, query);
    if (ownReason !== undefined) {
      elsewhere.push({...entry, reason: ownReason});
    } else if (hits.length > 0) {
      elsewhere.push({...entry, boxes: hits, reason: excerpts[hits[0]]});
    }
  }
  const found = [...byName, ...elsewhere];
  foundBoxes = query ? new Set(found.flatMap(entry => entry.boxes)) : null;
  if (!query) {
    $("matches").textContent = counted(data.nodes.length, "ONNX node");
  } else if (found.length === 0) {
    $("matches").textContent = `Nothing matches "${typed}"`;
  } else {
    $("matches").textContent = counted(found.length, "match", "matches");
  }
  drawList(found);
}

function drawList(found) {
  $("nodes").replaceChildren();
  $("nodes").scrollTop = 0;
  listed = found.map(entry => {
    const attributes = {title: entry.label, tabindex: -1, class: program.fates.has(entry.node) ? "faint" : ""};
    const button = add($("nodes"), "button", attributes, entry.label);
    if (entry.reason !== undefined) add(button, "small", {}, entry.reason);
    button.onclick = () => goTo(entry.boxes, entry.node);
    return {...entry, button};
  });
}

// Lights the entries of the selection, and returns the first.
function markInList({boxes, node}) {
  const selected = new Set(boxes);
  const isLit = entry => node === undefined ? entry.boxes.some(box => selected.has(box)) : entry.node === node;
  for (const entry of listed) entry.button.classList.toggle("lit", isLit(entry));
  return listed.find(isLit);
}

// Goes to the next entry, or with a `step` of -1 to the previous one.
function stepThroughList(step) {
  const position = listed.indexOf(selection.entry);
  const next = position < 0 ? undefined : listed[position + step];
  (next ?? listed.at(step > 0 ? 0 : -1))?.button.click();
}
