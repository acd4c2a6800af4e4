// The mouse and the keys, and the start.
const LEAST_DRAG = 5;  // pixels; a shorter movement is a click
const KEY_PAN = 80;    // pixels

$("search").oninput = () => {
  search();
  markInList(selection);
  paint();
};

$("search").parentNode.onkeydown = event => {
  if (event.isComposing || !["ArrowDown", "Enter", "ArrowUp"].includes(event.key)) return;
  event.preventDefault();
  stepThroughList(event.key === "ArrowUp" ? -1 : 1);
};

$("variant").onchange = () => showVariant($("variant").selectedIndex);
$("colour").onchange = paint;
$("fit").onclick = () => fit();
$("expand").onclick = () => foldAll(false);
$("collapse").onclick = () => foldAll(true);
for (const tab of $("tabs").children) tab.onclick = () => showTab(tab.getAttribute("aria-controls"));

const itemAt = event => event.target.closest("g")?.item;
let pressedOnGraph = false;  // a drag that starts elsewhere selects text, and must not pan
let draggedPixels = 0;

document.onpointerdown = event => {
  pressedOnGraph = graph.contains(event.target);
  draggedPixels = 0;
};

graph.onpointermove = event => {
  if (event.buttons === 0 || !pressedOnGraph) return;
  draggedPixels += Math.abs(event.movementX) + Math.abs(event.movementY);
  panBy(event.movementX, event.movementY);
};

graph.onclick = event => {
  if (draggedPixels < LEAST_DRAG) select(itemAt(event)?.boxes ?? []);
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
  const current = itemOf[selection.boxes[0]];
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
  if (event.key === "Escape") {
    event.preventDefault();  // or Chromium empties the search field, and sends no event for that
    if (!event.target.closest("nav")) select([]);
    graph.focus();
  }
};

for (const variant of data.variants) add($("variant"), "option", {}, variant.label);
$("variant").selectedIndex = data.firstVariant;
$("variant").hidden = data.variants.length === 1;
showVariant(data.firstVariant);

// In a notebook, the page may have no size yet, and must not take the keys from the cell.
if (graph.clientWidth === 0) addEventListener("resize", showSelection, {once: true});
if (window === parent) graph.focus();
