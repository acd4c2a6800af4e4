// Makes elements and text. Text from the model only ever goes into textContent.

const $ = id => document.getElementById(id);
const largest = (numbers, least = 0) => numbers.reduce((a, b) => Math.max(a, b), least);
const sum = numbers => numbers.reduce((a, b) => a + b, 0);
const counted = (count, word, plural = `${word}s`) => `${count} ${count === 1 ? word : plural}`;

function add(parent, tag, attributes = {}, text = "") {
  const child = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) child.setAttribute(name, value);
  child.textContent = text;
  return parent.appendChild(child);
}

function timeText(seconds) {
  return seconds >= 1e-3 ? `${(seconds * 1e3).toFixed(2)} ms` : `${(seconds * 1e6).toFixed(1)} us`;
}

function sizeText(bytes) {
  for (const [unit, scale] of [["GB", 1e9], ["MB", 1e6], ["kB", 1e3]]) {
    if (bytes >= scale) return `${(bytes / scale).toFixed(1)} ${unit}`;
  }
  return `${bytes} B`;
}

// An error is a number, "infinite", "NaN", or null if it was not measured.
function errorText(error) {
  return typeof error === "number" ? error.toExponential(1) : error ?? "not measured";
}

function errorRank(error) {
  return typeof error === "string" ? Infinity : error ?? -1;
}
