// Which levels of a link's two ends go together, as a list and a heat map.

// A link's grid, by rows. A cell's `evidence` is its value times the root of its two levels' shares, as a
// rare level's value is unsure.
function cellsOf(link) {
  const [rows, columns] = endsOf(link).map((node) =>
    nodes.labels[node].map((label, at) => ({ node, label, share: nodes.shares[node][at] })),
  );
  return rows.map((row, i) =>
    columns.map((column, j) => {
      const value = links.grid[link][i * columns.length + j];
      return { row, column, value, evidence: value * Math.sqrt(row.share * column.share) };
    }),
  );
}

const lineName = ({ node, label }) => label ?? `higher ${shortName(node)}`;

function togetherList(link) {
  const verb = isLead(link) ? " comes before " : " goes with ";
  const item = ([first, second]) => html("li", {}, first, verb, second);
  const cells = clearestCells(link).slice(0, 3);
  return html(
    "ul",
    { id: "together" },
    cells.map((one) => item(cellSides(one))),
  );
}

// The end with more levels runs down the page.
function heatMap(link) {
  const grid = cellsOf(link);
  const turned = (cell) => ({ ...cell, row: cell.column, column: cell.row });
  const cells = grid.length >= grid[0].length ? grid : d3.transpose(grid).map((line) => line.map(turned));
  const most = d3.max(cells.flat(), (cell) => Math.abs(cell.evidence)) || 1;
  function heading(line, scope) {
    const share = line.label === null ? "" : `: ${d3.format(".2~p")(line.share)} of the rows`;
    return html("th", { scope, title: lineName(line) + share }, html("span", {}, lineName(line)));
  }
  function shaded({ row, column, value, evidence }) {
    const shade = Math.abs(evidence / most) ** 0.7;
    const attributes = {
      class: `${value < 0 ? "negative" : "positive"} ${shade > 0.72 ? "deep" : ""}`,
      style: `--shade: ${Math.round(100 * shade)}%`,
      title: `${lineName(row)}, ${lineName(column)}`,
    };
    return html("td", attributes, d3.format(".2f")(value));
  }
  const [{ row, column }] = cells[0];
  const corner = html(
    "td",
    { class: "corner" },
    html("div", {}, shortName(column.node), " →"),
    html("div", {}, shortName(row.node), " ↓"),
  );
  const isTight = d3.sum(cells[0], (one) => Math.max(lineName(one.column).length, 6)) > 30;
  const table = html(
    "table",
    { id: "heat", class: isTight ? "tight" : null },
    html(
      "thead",
      {},
      html(
        "tr",
        {},
        corner,
        cells[0].map((one) => heading(one.column, "col")),
      ),
    ),
    html(
      "tbody",
      {},
      cells.map((line) => html("tr", {}, heading(line[0].row, "row"), line.map(shaded))),
    ),
  );
  const asRows = () => [
    [`${nodes.name[row.node]} by ${nodes.name[column.node]}`, ...cells[0].map((one) => lineName(one.column))],
    ...cells.map((line) => [lineName(line[0].row), ...line.map(({ value }) => value)]),
  ];
  return [scrolling(table, "Heat map of levels"), csvButton("levels", asRows)];
}

function levelSection(link) {
  const ends = endsOf(link);
  const hasLevels = ends.some((node) => nodes.kind[node] === "categorical");
  if (!links.grid[link].length) {
    const why = run.is_diff
      ? "A diff keeps no levels. The report of a fit of either side shows them."
      : "This page has no room for its levels. The lake has them.";
    return hasLevels && note(why);
  }
  const unseen = ends.filter(
    (node) => nodes.kind[node] === "categorical" && d3.sum(nodes.shares[node]) < 0.98,
  );
  return section(
    "levels",
    hasLevels ? "Which levels go together" : "Which values go together",
    togetherList(link),
    heatMap(link),
    note(
      "Blue pairs occur more often than the other columns explain, and red pairs less often. ",
      "Read the figures by their signs and their order. A rare level is paler, as its figure is less sure. ",
      ends.some((node) => nodes.labels[node].includes(null)) && "A number counts by one standard deviation. ",
      unseen.map((node) => `The rarest levels of ${nodes.name[node]} are not shown. `),
    ),
  );
}
