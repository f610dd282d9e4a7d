// Downloads of tables, by the rules of util/spreadsheets.py.

const NEEDS_A_MARK = new RegExp(document.body.dataset.needsAMark, "i");

function download(blob, name) {
  const href = URL.createObjectURL(blob);
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// Excel takes a file for UTF-8 only where it starts with a byte-order mark.
function downloadCsv(rows, name) {
  const marked = (value) => (typeof value === "string" && NEEDS_A_MARK.test(value) ? `'${value}` : value);
  const text = rows.map((row) => `${d3.csvFormatRow(row.map(marked))}\r\n`).join("");
  download(new Blob([/[^\0-\x7f]/.test(text) ? "\ufeff" : "", text], { type: "text/csv" }), `${name}.csv`);
}

// `rowsNow` gives the header and the rows, as they are when the button is pressed.
const csvButton = (name, rowsNow) =>
  filled(
    button("Download CSV", () => downloadCsv(rowsNow(), name), `Download CSV: ${name}`),
    { class: "save" },
  );
