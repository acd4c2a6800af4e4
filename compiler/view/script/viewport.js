// Pans and zooms.
const READABLE_ZOOM = 0.7;  // the least at which labels can be read
const LARGEST_FIT = 1.1;    // zoom
const MARGIN = 14;          // pixels

let view = {x: 0, y: 0, zoom: 1};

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

const zoomThatFits = (pixels, length) => Math.min(Math.max(pixels - 2 * MARGIN, 1) / length, LARGEST_FIT);

// Shows the whole graph, or its start if the whole would need a zoom below `leastZoom`.
function fit(leastZoom = 0) {
  const across = zoomThatFits(graph.clientWidth, bounds.right - bounds.left);
  const down = zoomThatFits(graph.clientHeight, bounds.bottom);
  const zoom = Math.max(Math.min(across, down), leastZoom);
  const centre = zoom <= across ? (bounds.left + bounds.right) / 2 : items[0].x;
  move(graph.clientWidth / 2 - centre * zoom, MARGIN, zoom);
}

const placeOnScreen = item => ({x: view.x + item.x * view.zoom, y: view.y + item.y * view.zoom});

// Brings an item to the centre, unless it is in full view at `leastZoom` or more.
function reveal(item, leastZoom = 0) {
  const {clientWidth: width, clientHeight: height} = graph;
  const zoom = Math.max(view.zoom, leastZoom);
  const {x, y} = placeOnScreen(item);
  const reach = item.width * zoom / 2;
  const isOutside = x < reach || x > width - reach || y < 0 || y > height - item.height * zoom;
  if (isOutside || zoom > view.zoom) move(width / 2 - item.x * zoom, height / 2 - item.y * zoom, zoom);
}
