// The panel's tables.

// A column has a `title`, and gives a row's `text`, perhaps a `note` below that, and the `key` to sort it by. Only the
// first `most` rows show at first. A click on a row goes to `boxOf(row)`, unless that is undefined.
function addTable(parent, {columns, rows, boxOf, sortedBy = columns[0], most = Infinity}) {
  const table = add(parent, "table");
  const heading = add(add(table, "thead"), "tr");
  const body = add(table, "tbody");
  let descending = Boolean(sortedBy.isNumber);

  const headers = columns.map(column => {
    const header = add(heading, "th", {class: column.isNumber ? "number" : ""});
    add(header, "button", {}, column.title).onclick = () => {
      descending = column === sortedBy ? !descending : Boolean(column.isNumber);
      sortedBy = column;
      fill();
    };
    return header;
  });

  function fill() {
    const direction = descending ? "descending" : "ascending";
    for (const [index, header] of headers.entries()) {
      header.setAttribute("aria-sort", columns[index] === sortedBy ? direction : "none");
    }
    const sorted = rows.toSorted((a, b) => (descending ? -1 : 1) * compare(sortedBy.key(a), sortedBy.key(b)));
    body.replaceChildren();
    for (const row of sorted.slice(0, most)) addRow(body, columns, row, boxOf(row));
  }

  if (rows.length > most) {
    const more = add(parent, "button", {class: "more"}, `Show all ${rows.length}`);
    const atFirst = most;
    more.onclick = () => {
      most = most === atFirst ? Infinity : atFirst;
      more.textContent = most === atFirst ? `Show all ${rows.length}` : `Show only ${atFirst}`;
      fill();
    };
  }
  fill();
}

const collator = new Intl.Collator("en", {numeric: true});

function compare(a, b) {
  if (a === b) return 0;
  return typeof a === "string" ? collator.compare(a, b) : a - b;
}

function addRow(body, columns, row, box) {
  const line = add(body, "tr");
  for (const column of columns) {
    const cell = add(line, "td", {class: column.isNumber ? "number" : ""}, column.text(row));
    cell.classList.toggle("short", Boolean(column.isShort));
    if (column.note) add(cell, "small", {}, column.note(row));
  }
  if (box === undefined) return;
  line.className = "clickable";
  line.tabIndex = 0;
  line.onclick = () => goTo([box]);
  line.onkeydown = event => {
    if (event.key === "Enter") line.click();
  };
}

const textColumn = (title, text, note) => ({title, text, note, key: text});
const numberColumn = (title, key, text) => ({title, key, text, isNumber: true});

// A table of calls, which starts in their own order unless `costliestFirst`.
function addCallTable(parent, calls, {most, costliestFirst = false} = {}) {
  const order = {title: "#", key: call => call.position, text: call => call.position, isShort: true};
  const timeOf = call => isHostStep(call) ? "host" : timeText(call.seconds);
  const time = numberColumn("Time", call => call.seconds ?? -1, timeOf);
  const columns = [order, textColumn("Call", call => call.name, call => call.label), time];
  if (program.hasErrors) {
    const errorOf = call => call.error === null ? "-" : errorText(call.error);
    columns.push(numberColumn("Error", call => errorRank(call.error), errorOf));
  } else {
    columns.push(numberColumn("Result", call => call.resultBytes, call => sizeText(call.resultBytes)));
  }
  addTable(parent, {columns, rows: calls, boxOf: call => call.box, sortedBy: costliestFirst ? time : order, most});
}

function addSizeTable(parent, sizes, most) {
  const columns = [{...textColumn("Size", size => size.name), isShort: true}, textColumn("Definition", sizeDefinition)];
  addTable(parent, {columns, rows: sizes, boxOf: size => program.calls[size.call]?.box, most});
}

function addPairs(parent, title, pairs) {
  if (pairs.length === 0) return;
  add(parent, "h3", {}, title);
  const table = add(parent, "table", {class: "pairs"});
  for (const cells of pairs) {
    const row = add(table, "tr");
    for (const cell of cells) add(row, "td", {}, cell);
  }
}
