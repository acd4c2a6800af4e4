// The header's figures, and the summary that the page opens on.
const FEW_ROWS = 5;

function drawSummary() {
  const {arenaBytes, calls, omSeconds, seconds} = program;
  const times = `est. ${timeText(seconds)} call by call, ${timeText(omSeconds)} as a .om`;
  $("figures").textContent = `${counted(calls.length, "call")} \u00b7 ${times} \u00b7 arena ${sizeText(arenaBytes)}`;

  $("summary").replaceChildren();
  const part = (id, title) => {
    const element = add($("summary"), "div", {id});
    add(element, "h3", {}, title);
    return element;
  };
  addCounts(add($("summary"), "p", {id: "counts"}));
  summariseTime(part("costliest", "Costliest calls"));
  summariseMemory(part("live", "Peak of memory"));
  summariseWaits(part("waits", "Host waits"));
  summariseDoubts(part("doubts", "Doubtful calls"));
  if (data.warnings.length > 0) summariseWarnings(part("warnings", "Warnings"));
  if (program.sizes.size > 0) summariseSizes(part("sizes", "Run-time sizes"));
}

// Links to the parts that a small window does not reach.
function addCounts(parent) {
  const counts = [
    ["waits", program.calls.filter(call => call.waits).length, "host wait"],
    ["doubts", sum(program.doubts.map(doubt => doubt.calls.length)), "doubtful call"],
    ["warnings", data.warnings.length, "warning"],
  ];
  for (const [id, count, word] of counts) {
    if (count === 0) {
      add(parent, "span", {class: "faint"}, counted(count, word));
    } else {
      const link = add(parent, "button", {class: "link"}, counted(count, word));
      link.onclick = () => $(id).scrollIntoView({block: "nearest"});
    }
  }
}

function summariseWarnings(parent) {
  for (const warning of data.warnings) add(parent, "p", {class: "warning"}, warning);
}

function summariseTime(parent) {
  add(parent, "p", {class: "faint"}, `${program.notes.time} ${program.notes.errors}`);
  addCallTable(parent, program.calls, {most: FEW_ROWS, costliestFirst: true});
}

function summariseMemory(parent) {
  const {calls, notes, peak, pieces} = program;
  if (peak) {
    const call = calls[peak.call];
    const sentence = add(parent, "p", {}, `${sizeText(peak.bytes)} is live during call ${call.position}, `);
    add(sentence, "button", {class: "link"}, call.label || call.name).onclick = () => goTo([call.box]);

    const buffers = new Map();
    for (const {name, first, last, writer, bytes} of pieces) {
      if (first > peak.call || last < peak.call) continue;
      const known = buffers.get(name) ?? {writer, bytes: 0};
      buffers.set(name, {name, writer: Math.min(writer, known.writer), bytes: known.bytes + bytes});
    }
    const size = numberColumn("Size", buffer => buffer.bytes, buffer => sizeText(buffer.bytes));
    addTable(parent, {
      columns: [textColumn("Live then", buffer => buffer.name), size],
      rows: [...buffers.values()],
      boxOf: buffer => calls[buffer.writer].box,
      sortedBy: size,
      most: FEW_ROWS,
    });
  }
  add(parent, "p", {class: "faint"}, notes.memory);
}

function summariseWaits(parent) {
  const {calls, seconds} = program;
  const waiting = calls.filter(call => call.waits);
  const hostSteps = calls.filter(isHostStep).length;
  if (waiting.length === 0) {
    add(parent, "p", {}, "None: the host waits only for the end of a run.");
  } else {
    const places = counted(waiting.length, "call");
    add(parent, "p", {}, `The host waits for the device at ${places}. No estimate counts the waits.`);
    addCallTable(parent, waiting, {most: FEW_ROWS});
  }
  if (hostSteps > 0) {
    const allowance = timeText(seconds - secondsOf(calls));
    const steps = counted(hostSteps, "host step");
    add(parent, "p", {class: "faint"}, `The total allows ${allowance} to start ${steps}, and nothing for their work.`);
  }
}

function summariseDoubts(parent) {
  if (program.doubts.length === 0) add(parent, "p", {}, "None: no call is unlisted, or reported to fail.");
  for (const doubt of program.doubts) {
    const group = add(parent, "details");
    add(group, "summary", {}, doubt.text);
    addCallTable(group, doubt.calls.map(position => program.calls[position]), {most: FEW_ROWS});
  }
}

function summariseSizes(parent) {
  add(parent, "p", {class: "faint"}, "These lengths depend on the data. Time and memory take each at its upper bound.");
  addSizeTable(parent, [...program.sizes.values()], FEW_ROWS);
}
