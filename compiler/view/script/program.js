// The set of shapes that is shown, from the `data` that page.py gathers.
//
// A box is an input, a call or an output, known by its index in `program.boxes`. A block is a run of calls that fold
// together. An item is what is drawn: one box, or all the boxes of a folded block.
const MOST_CALLS_UNFOLDED = 24;  // a larger program opens with its blocks folded

const nodeNamed = new Map(data.nodes.map(node => [node.name, node]));
let program;

const callOf = box => program.calls[box - program.inputs.length];  // undefined for an input or an output
const callsOf = boxes => boxes.map(callOf).filter(call => call !== undefined);
const portOf = box => program.ports.get(box);
const isHostStep = call => call.seconds === null;
const secondsOf = calls => sum(calls.map(call => call.seconds ?? 0));

function loadProgram(index) {
  const variant = data.variants[index];
  const firstCall = variant.inputs.length;
  const firstOutput = firstCall + variant.calls.length;
  program = {
    ...variant,
    calls: variant.calls.map((call, position) => ({...call, position, box: firstCall + position})),
    ports: new Map([
      ...variant.inputs.map((port, position) => [position, {...port, side: "input"}]),
      ...variant.outputs.map((port, position) => [firstOutput + position, {...port, side: "output"}]),
    ]),
    fates: new Map(variant.fates),
    sizes: new Map(variant.sizes.map(size => [size.name, size])),
    hasErrors: variant.calls.some(call => call.error !== null),
    boxesOfNode: new Map(data.nodes.map(node => [node.name, []])),
    blocks: [],
    blockOf: [],
  };
  for (const call of program.calls) {
    for (const name of call.nodes) program.boxesOfNode.get(name)?.push(call.box);
  }
  gatherBlocks();
}

// A block is a run of consecutive calls in a topological order, so folding one can never make a cycle.
function gatherBlocks() {
  const {blocks, blockOf, calls, order} = program;
  for (const box of order) {
    const name = callOf(box)?.block;
    if (name && blocks.at(-1)?.name === name) {
      blocks.at(-1).boxes.push(box);
    } else {
      blocks.push({name, boxes: [box], folded: calls.length > MOST_CALLS_UNFOLDED});
    }
    blockOf[box] = blocks.at(-1);
  }
}

function hostText(calls) {
  const steps = calls.filter(isHostStep).length;
  const waits = calls.filter(call => call.waits).length;
  const parts = [];
  if (steps > 0) parts.push(counted(steps, "host step"));
  if (waits > 0) parts.push(counted(waits, "host wait"));
  return parts.join(", ");
}

function sizeDefinition(size) {
  const setter = program.calls[size.call];
  const origin = setter ? `set by ${setter.name} of ${setter.label}` : size.formula || "set during a run";
  return size.bounds ? `${origin}; ${size.bounds}` : origin;
}
