// The test set and the measure on show, and the address that holds them and any open cell.
const CONTROLS = ["set", "measure", "line-metric", "order", "fault", "scope", "search"];

function showView() {
  const [set, measure] = [byId("set").value, byId("measure").value];
  for (const part of all("[data-set]")) part.hidden = part.dataset.set !== set;
  for (const link of all("nav a")) {
    const section = byId(link.hash.slice(1));
    const parts = all("[data-set]", section);
    link.hidden = section.hidden = parts.length > 0 && parts.every((part) => part.hidden);
  }
  // A share or a length has no verdict of its own, so the first metric's stands in.
  const verdicts = all("[data-metric]");
  const metric = (verdicts.find((part) => part.dataset.metric === measure) ?? verdicts[0])?.dataset.metric;
  for (const part of verdicts) part.hidden = part.dataset.metric !== metric;
  showMatrices();
}

// In the query, so that links to sections keep it.
function saveView() {
  const address = new URL(location);
  const open = dialog.open ? { cell: view.cell.name, system: view.cell.system } : {};
  for (const id of CONTROLS) {
    const control = byId(id);
    const isInUse = dialog.open || !dialog.contains(control);
    const isPlain = control.options?.length === 1 || (id === "order" && !control.selectedIndex);
    if (isInUse && control.value && !isPlain) open[id] = control.value;
  }
  for (const name of ["cell", "system", ...CONTROLS]) {
    if (name in open) address.searchParams.set(name, open[name]);
    else address.searchParams.delete(name);
  }
  history.replaceState(null, "", address);
}

// An address may come from another report, so what this one lacks is passed over.
function restore(id, wanted) {
  const [control, value] = [byId(id), wanted.get(id)];
  if (value === null || (control.options && ![...control.options].some((x) => x.value === value))) return;
  control.value = value;
}

function openView(wanted) {
  for (const id of ["set", "measure"]) restore(id, wanted);
  showView();
  const button = all(".matrices .matrix button").find(({ value }) =>
    cells[value].set === byId("set").value && cells[value].name === wanted.get("cell") &&
    cells[value].system === wanted.get("system"));
  if (button) showCell(button, wanted);
}

// Paper cannot scroll, so a table that is too wide for it shrinks.
const PAPER_WIDTH = 670; // A4 or Letter, upright, less the margins
addEventListener("beforeprint", () => {
  const closed = all("main details:not([open], #tables)");
  for (const each of closed) each.open = true;
  addEventListener("afterprint", () => closed.forEach((each) => (each.open = false)), { once: true });
  for (const table of all(".scroll table")) {
    table.style.cssText = "width: min-content";
    table.style.cssText = `--fit: ${Math.min(PAPER_WIDTH / table.offsetWidth, 1)}`;
  }
});

document.querySelector("nav").addEventListener("change", showView);
document.addEventListener("input", saveView);
dialog.addEventListener("close", saveView);
darkTheme.addEventListener("change", showMatrices);
openView(new URLSearchParams(location.search));
