// Long tables can be filtered and sorted. The page is complete without this.
const collator = new Intl.Collator(undefined, { numeric: true });
const SECONDS = { ms: 0.001, s: 1, min: 60 };

function numberIn(text) {
  const [figure, unit] = text.replaceAll(",", "").replace(/^\((\S+) ± \S+\)/, "$1").split(" ");
  return parseFloat(figure) * (SECONDS[unit] ?? 1);
}

function sortBy(table, header) {
  const direction = header.ariaSort === "ascending" ? -1 : 1;
  for (const other of header.parentNode.cells) other.ariaSort = null;
  header.ariaSort = direction > 0 ? "ascending" : "descending";
  const isText = header.classList.contains("text");
  const keyed = [...table.tBodies[0].rows].map((row) => {
    const text = row.cells[header.cellIndex].textContent;
    return { row, text, number: isText ? NaN : numberIn(text) };
  });
  keyed.sort(
    (a, b) =>
      isNaN(a.number) - isNaN(b.number) || direction * (a.number - b.number || collator.compare(a.text, b.text)),
  );
  const body = document.createElement("tbody");
  table.tBodies[0].replaceWith(body);
  for (const { row } of keyed) body.append(row);
}

function addFilter(table) {
  const box = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter rows" });
  const count = Object.assign(document.createElement("span"), { className: "quiet" });
  const rows = [...table.tBodies[0].rows];
  box.ariaLabel = box.placeholder;
  box.oninput = () => {
    const words = box.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase();
      row.hidden = !words.every((word) => text.includes(word));
    }
    count.textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  };
  table.parentNode.before(box, count);
}

for (const table of document.querySelectorAll("table")) {
  const length = table.tBodies[0].rows.length;
  if (length < 12) continue;
  addFilter(table);
  table.parentNode.classList.toggle("tall", length > 30);
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    button.onclick = () => sortBy(table, header);
    header.append(button);
  }
}
