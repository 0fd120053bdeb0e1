// Tables as CSV files. In a row, a figure is a list of its one text, and all else is text.
const LIKE_A_FORMULA = /^\s*[=+\-@＝＋－＠]/;
const LIKE_A_NUMBER_OR_DATE = /^[\s($€£.]*\d[\d\s.,:/%)eE+-]*$|^(true|false)$/i;

function csvField(entry) {
  if (Array.isArray(entry)) return entry[0];
  const wouldChange = LIKE_A_FORMULA.test(entry) || LIKE_A_NUMBER_OR_DATE.test(entry);
  return `"${wouldChange ? "'" : ""}${entry.replaceAll('"', '""')}"`;
}

function download(name, rows) {
  const text = rows.map((row) => `${row.map(csvField).join(",")}\r\n`).join("");
  const link = document.createElement("a");
  // Without the byte-order mark, Excel reads the file in a legacy encoding.
  link.href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  link.download = `${name.replaceAll("/", ".")}.csv`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".download")) return;
  if (dialog.contains(target)) download(`${view.cell.name}.${target.value}`, rowsOf(target.value));
  else download(target.value, tables[target.value]);
});
