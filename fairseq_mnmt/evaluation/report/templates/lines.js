// The dialog that shows one route's lines, system beside system.
const LINES_AT_ONCE = 50;
const LENGTH_GROUPS = 4;
const dialog = byId("details");
// The chosen `cell`, its `button`, and the settings that an address `wanted`. Once they are loaded:
// its `lines`, the `rows` of them that are kept, and the `pattern` that was searched for.
let view = {};

const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
const figure = (value) => (Number.isFinite(value) ? value.toFixed(1) : "");
const runsOf = (system) => view.lines.runs.filter((run) => run.system === system);
const runsInScope = () => (byId("scope").value === "*" ? view.lines.runs : runsOf(byId("scope").value.slice(1)));
const systemsInView = () => [...new Set(view.lines.runs.map((run) => run.system))];
const scoreOf = (system, row) =>
  mean(runsOf(system).map((run) => run.scores[byId("line-metric").value][row]));

// An entry is text, a figure as a list of its one text, or an element.
function addRow(table, entries, className = "", tag = "td") {
  const row = table.insertRow();
  row.className = className;
  entries.forEach((entry, index) => {
    const element = row.appendChild(document.createElement(index ? tag : "th"));
    element.append(entry);
    element.dir = "auto";
  });
}

function fill(id, [header, ...rows]) {
  byId(id).replaceChildren();
  addRow(byId(id), header, "", "th");
  for (const row of rows) addRow(byId(id), row, chosenIf(row[0]));
}

const chosenIf = (system) => (system === view.cell.system ? "chosen" : "");

// Every system on this route, and what the chosen one must beat. Each p is against that one.
function scoreRows() {
  const { cell } = view;
  const metrics = Object.keys(cell.margins);
  const withP = (text, p) => (p ? `${text}, p = ${p}` : text);
  // Of two systems, the later one has the p.
  const against = (one, other, name) => Object.hasOwn(one.p[name], other.system) && one.p[name][other.system];
  const pOf = (peer, name) => against(cell, peer, name) || against(peer, cell, name);
  const peers = cells.filter((x) => x.set === cell.set && x.name === cell.name);
  const rows = peers.map((peer) => [
    peer.system,
    ...metrics.map((name) => withP(`${peer.values[name]} ${peer.margins[name]}`, pOf(peer, name))),
    [peer.values["length.ratio"] ?? ""],
    peer.marks.join(", "),
    peer.check,
  ]);
  const others = Object.entries(cell.floors).map(([floor, scores]) =>
    [`floor: ${floor}`, ...metrics.map((name) => [scores[name] ?? ""]), "", "", ""]);
  if (cell.pivot) others.unshift([through, ...metrics.map((name) => withP(...cell.pivot[name])), "", "", ""]);
  return [["system", ...metrics.map((name) => measures[name].title), "length ratio", "marks", "language check"], ...rows, ...others];
}

function showScores() {
  const rows = scoreRows();
  fill("scores", rows);
  const { system, advice } = view.cell;
  const luck = leftOut[system] ? ` With one seed, it leaves out ${leftOut[system]}.` : "";
  const hasP = byId("scores").textContent.includes(", p = ");
  byId("scores-note").textContent = `± is half the 95% interval.${
    hasP ? ` p is the chance of so large a difference from ${system} by luck.${luck}` : ""}`;
  byId("advice").replaceChildren(...advice.map(([words, evidence]) => {
    const paragraph = document.createElement("p");
    paragraph.appendChild(document.createElement("b")).textContent = words;
    paragraph.append(` ${evidence}`);
    return paragraph;
  }));
}

// Groups of about equal size. Characters, unlike words, can be counted in any script.
function lengthRows() {
  const lengths = view.lines.sources.map((line) => [...line].length);
  const sorted = lengths.toSorted((a, b) => a - b);
  const limits = new Set(Array.from({ length: LENGTH_GROUPS }, (_, index) =>
    sorted[Math.ceil(((index + 1) * sorted.length) / LENGTH_GROUPS) - 1]));
  const table = [["characters of the source", "lines", ...systemsInView()]];
  let from = sorted[0];
  for (const to of limits) {
    const rows = [...lengths.keys()].filter((row) => lengths[row] >= from && lengths[row] <= to);
    const scores = systemsInView().map((system) =>
      [figure(mean(rows.map((row) => scoreOf(system, row)).filter(Number.isFinite)))]);
    table.push([`${from}–${to}`, [`${rows.length}`], ...scores]);
    from = to + 1;
  }
  return table;
}

const leastSure = (system) => `least sure of ${system} first`;

// Each has a title, and a key by which rows are sorted upwards.
function orders() {
  const ours = view.cell.system;
  const merit = (system, row) =>
    scoreOf(system, row) * (measures[byId("line-metric").value].lowerIsBetter ? -1 : 1);
  return [
    ["as in the test set", (row) => row],
    ...(view.cell.review ? [[leastSure(ours), (row) => view.cell.review[row] ?? NaN]] : []),
    [`worst of ${ours} first`, (row) => merit(ours, row)],
    ...systemsInView().filter((system) => system !== ours).flatMap((theirs) => [
      [`${ours} furthest behind ${theirs}`, (row) => merit(ours, row) - merit(theirs, row)],
      [`${ours} furthest ahead of ${theirs}`, (row) => merit(theirs, row) - merit(ours, row)],
    ]),
  ];
}

// Of a run's output, or of its pivot text, which has marks of its own.
function faultsOf(hop, row) {
  return {
    offTarget: row in hop.offTarget && `off target: ${hop.offTarget[row]}`,
    copied: hop.copied.includes(row) && "copied",
    runaway: hop.runaway?.includes(row) && "runaway",
    unsure: hop.review?.[row] !== undefined && `confidence ${hop.review[row].toFixed(2)}`,
  };
}

const hopsOf = (run) => (run.pivot ? [run.pivot, run] : [run]);
const isHit = (text) => text?.normalize("NFC").search(view.pattern) >= 0;

function chooseRows() {
  const { sources, references } = view.lines;
  const hops = runsInScope().flatMap(hopsOf);
  const texts = [sources, references, ...hops.map((hop) => hop.outputs)];
  const [wanted, fault] = [byId("search").value.normalize("NFC"), byId("fault").value];
  view.pattern = wanted && new RegExp(`(${wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "iu");
  const [, key] = orders()[byId("order").selectedIndex];
  const keys = sources.map((_, row) => key(row)).map((x) => (Number.isNaN(x) ? Infinity : x));
  view.rows = [...sources.keys()]
    .filter((row) => !fault || hops.some((hop) => faultsOf(hop, row)[fault]))
    .filter((row) => !wanted || texts.some((text) => isHit(text[row])))
    .sort((a, b) => keys[a] - keys[b] || a - b);
  byId("lines").replaceChildren();
  showMore();
}

// Every second part is marked.
function marked(parts) {
  const fragment = new DocumentFragment();
  parts.forEach((part, index) => {
    if (index % 2) fragment.appendChild(document.createElement("mark")).textContent = part;
    else fragment.append(part);
  });
  return fragment;
}

// Its rows, each with a `name`, a `text`, a `remark`, and for a system the `run` and its `faults`.
function partsOf(row) {
  const { sources, references, runs } = view.lines;
  const outputs = runs.flatMap((run) => hopsOf(run).map((hop) => ({
    run,
    name: run.label,
    text: hop.outputs[row],
    remark: hop === run ? figure(run.scores[byId("line-metric").value][row]) : "pivot",
    faults: faultsOf(hop, row),
  })));
  const reference = references.length ? [{ name: "", text: references[row], remark: "reference" }] : [];
  return [{ name: `line ${row + 1}`, text: sources[row], remark: "source" }, ...outputs, ...reference];
}

function lineTable(row) {
  const table = document.createElement("table");
  for (const { run, name, text, remark, faults = {} } of partsOf(row)) {
    const isCovered = !run || runsInScope().includes(run);
    const hits = isCovered && view.pattern && isHit(text) ? text.normalize("NFC").split(view.pattern) : [text];
    const remarks = new DocumentFragment();
    remarks.append(remark);
    for (const [kind, words] of Object.entries(faults).filter(([, words]) => words)) {
      remarks.append(marked(isCovered && kind === byId("fault").value ? ["\n", words] : [`\n${words}`]));
    }
    addRow(table, [name, marked(hits), remarks], run ? chosenIf(run.system) : "given");
  }
  return table;
}

function lineRows() {
  const rows = view.rows.flatMap((row) => partsOf(row).map(({ run, text, remark, faults = {} }) => {
    const isOutput = run && remark !== "pivot";
    const what = run ? run.label + (isOutput ? "" : ", pivot") : remark;
    return [[`${row + 1}`], what, text, [isOutput ? remark : ""], Object.values(faults).filter(Boolean).join("; ")];
  }));
  return [["line", "of", "text", measures[byId("line-metric").value].title, "marks"], ...rows];
}

const rowsOf = (name) => ({ scores: scoreRows, "by-length": lengthRows, lines: lineRows })[name]();

function showMore() {
  const from = byId("lines").children.length;
  byId("lines").append(...view.rows.slice(from, from + LINES_AT_ONCE).map(lineTable));
  const [shown, found] = [byId("lines").children.length, view.rows.length];
  const [scope, fault] = ["scope", "fault"].map((id) => byId(id).selectedOptions[0].text);
  const conditions = [
    byId("fault").value && `${fault} of ${scope}`,
    view.pattern && `“${byId("search").value}” in the source, the reference or the output of ${scope}`,
  ].filter(Boolean);
  byId("count").textContent = `${found} of ${view.lines.sources.length} lines${
    shown < found ? `, the first ${shown} shown` : ""}${conditions.length ? `: ${conditions.join(", with ")}` : ""}`;
  byId("more").hidden = shown === found;
}

// Each file in lines/ calls this.
function receiveLines(file, lines) {
  if (file !== view.cell.file) return;
  view.lines = lines;
  runsOf(view.cell.system)[0].review = view.cell.review; // Only a system's first run is rated.
  byId("order").replaceChildren(...orders().map(([title]) => new Option(title, title)));
  const systems = systemsInView().map((x) => new Option(x, `=${x}`, false, x === view.cell.system));
  byId("scope").replaceChildren(...systems, ...(systems.length > 1 ? [new Option("any system", "*")] : []));
  for (const { id } of all("#controls [id]")) restore(id, view.wanted);
  byId("loaded").hidden = false;
  fill("by-length", lengthRows());
  chooseRows();
  saveView();
}

function showCell(button, wanted = new URLSearchParams()) {
  const cell = cells[button.value];
  if (button.closest("#review")) wanted.set("order", leastSure(cell.system));
  view = { cell, button, wanted };
  for (const id of ["lines", "count", "order", "scope"]) byId(id).replaceChildren();
  byId("more").hidden = byId("loaded").hidden = true;
  byId("search").value = byId("fault").value = "";
  byId("route").textContent = `${cell.route.map((code) => names[code]).join(" → ")} `;
  byId("route").appendChild(document.createElement("small")).textContent = `${cell.route.join(" → ")}, ${cell.origin}`;
  byId("line-metric").replaceChildren(...Object.keys(cell.margins).map((name) =>
    new Option(measures[name].title, name, false, name === measureFor(cell))));
  showScores();

  const script = document.createElement("script");
  script.src = cell.file.split("/").map(encodeURIComponent).join("/");
  script.onload = () => script.remove();
  script.onerror = () => {
    byId("count").textContent = `The lines are in ${cell.file}, which is not beside this page.`;
    saveView();
  };
  document.body.append(script);
  dialog.showModal();
  dialog.scrollTop = 0;
}

byId("controls").addEventListener("input", ({ target }) => {
  if (target.id === "line-metric") fill("by-length", lengthRows());
  chooseRows();
});
byId("more").addEventListener("click", showMore);
dialog.addEventListener("close", () => view.button.focus());

// A selection that is dragged past the dialog's edge also ends in a click there.
function isOutside({ target, clientX: x, clientY: y }) {
  const { left, right, top, bottom } = dialog.getBoundingClientRect();
  return target === dialog && (x < left || x > right || y < top || y > bottom);
}
dialog.addEventListener("pointerdown", (event) => (view.pressedOutside = isOutside(event)));
document.addEventListener("click", (event) => {
  if (event.target.matches(".matrix button")) showCell(event.target);
  else if (view.pressedOutside && isOutside(event)) dialog.close();
});
