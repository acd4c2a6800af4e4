// The chart of the arena: calls from left to right, and addresses upward.

function drawArena() {
  const {arenaBytes, calls, peak, pieces} = program;
  const chart = $("arena");
  chart.replaceChildren();
  chart.setAttribute("viewBox", `0 0 ${calls.length || 1} 100`);
  for (const piece of pieces) {
    const writer = calls[piece.writer].box;
    const height = 100 * piece.bytes / arenaBytes;
    const rect = add(chart, "rect", {
      x: piece.first,
      width: piece.last - piece.first + 1,
      y: 100 - height - 100 * piece.start / arenaBytes,
      height,
      fill: `var(--${program.boxes[writer].kind})`,
    });
    add(rect, "title", {}, `${piece.name}: ${sizeText(piece.bytes)}`);
    rect.onclick = () => goTo([writer]);
  }
  add(chart, "rect", {id: "now", height: 100, width: 0});
  if (peak) add(chart, "line", {id: "peak", x1: peak.call + 0.5, x2: peak.call + 0.5, y2: 100});
  $("peak-key").textContent = peak ? `Peak: ${sizeText(peak.bytes)}` : "";
}

function markInArena(calls) {
  const positions = calls.map(call => call.position);
  const last = largest(positions);
  const first = positions.reduce((a, b) => Math.min(a, b), last);
  $("now").setAttribute("x", first);
  $("now").setAttribute("width", calls.length > 0 ? last - first + 1 : 0);
}
