// Users' text reaches the page through textContent only, so it is never read as markup.
const byId = (id) => document.getElementById(id);
const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const { cells, measures, tables, names, through, leftOut } = JSON.parse(byId("data").textContent);
const darkTheme = matchMedia("(prefers-color-scheme: dark)");

// From the page's own colour to one that stands out from it.
const RAMPS = {
  light: [[244, 250, 249], [140, 200, 206], [22, 72, 122]],
  dark: [[28, 36, 46], [30, 104, 140], [170, 226, 222]],
};
const MIDDLE_LUMINANCE = 0.179; // Black and white have the same contrast with this, 4.58 to 1.

function shade(share) {
  const ramp = RAMPS[darkTheme.matches ? "dark" : "light"];
  const place = 2 * Math.min(Math.max(share || 0, 0), 1);
  const [from, to] = place < 1 ? ramp : ramp.slice(1);
  const part = place < 1 ? place : place - 1;
  return from.map((value, index) => Math.round(value + part * (to[index] - value)));
}

function paint(element, share) {
  const colour = shade(share);
  const [red, green, blue] = colour.map((value) => ((value / 255 + 0.055) / 1.055) ** 2.4);
  element.style.background = `rgb(${colour})`;
  const luminance = 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  element.style.color = luminance > MIDDLE_LUMINANCE ? "#000" : "#fff";
}

// The weak and the strong end of the one scale that all matrices share.
function scaleOf(name) {
  // A struck round trip may be a copy that scores 100, which would wash out the rest.
  const values = all(".matrices .matrix button:not(.failed)")
    .map((button) => Number(cells[button.value].values[name] ?? 0));
  const lowest = values.reduce((least, value) => Math.min(least, value), 0);
  const highest = values.reduce((most, value) => Math.max(most, value), 1);
  const { isMetric, isLength, lowerIsBetter } = measures[name];
  if (isLength) return [0, 2];
  const ends = isMetric || name === "chrf.floor" ? [Math.floor(lowest / 5) * 5, Math.ceil(highest / 5) * 5] : [0, 100];
  return lowerIsBetter ? ends.reverse() : ends;
}

// Similarity has no other metric, nothing else has similarity, and a round trip has no floors.
function measureFor(cell) {
  const name = byId("measure").value;
  return name in cell.values || name === "language" ? name : Object.keys(cell.margins)[0];
}

function showMatrices() {
  for (const section of all(".matrices:not([hidden])")) {
    const buttons = all("[data-set]:not([hidden]) .matrix button", section);
    const name = measureFor(cells[buttons[0].value]);
    const { title, passMark } = measures[name];
    const [weak, strong] = scaleOf(name);
    for (const button of buttons) {
      const { values, share } = cells[button.value];
      button.textContent = values[name] ?? "?";
      button.classList.toggle("low", passMark !== null && share !== null && share < passMark);
      paint(button, (values[name] - weak) / (strong - weak));
    }
    section.querySelector(".shown").textContent = title;
    section.classList.toggle("scores", measures[name].isMetric || measures[name].isLength);
    for (const each of all(".download", section)) each.value = `${each.dataset.table}.${name}`;
    section.querySelector(".scale").textContent = `${weak} to ${strong}`;
    section.querySelector(".pass-mark").hidden = passMark === null;
    section.querySelector(".ramp").style.background =
      `linear-gradient(to right, ${[0, 0.5, 1].map((share) => `rgb(${shade(share)})`)})`;
  }
  const distances = all(".distances td span");
  const farthest = distances.reduce((most, span) => Math.max(most, span.textContent), 0.01);
  distances.forEach((span) => paint(span, 1 - span.textContent / farthest));
}
