// The small charts: an interval, a heat map of levels, and a weight over time.

// A scale that holds 0 and all these estimates, in percent of a cell's width.
function scaleFor(estimates) {
  const [low, high] = d3.extent([0, ...estimates.flatMap(({ weight, interval }) => interval ?? [weight])]);
  return d3.scaleLinear([low, high > low ? high : 1], [6, 94]);
}

function intervalChart({ weight, interval }, kind, scale) {
  const at = (value) => `${scale(value)}%`;
  return svg(
    "svg",
    { class: `interval ${kind}`, "aria-hidden": true },
    svg("line", { class: "zero", x1: at(0), x2: at(0), y1: 0, y2: "100%" }),
    interval && svg("line", { class: "bar", x1: at(interval[0]), x2: at(interval[1]), y1: "50%", y2: "50%" }),
    svg("circle", { cx: at(weight), cy: "50%", r: 3.5 }),
  );
}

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

const lineName = ({ node, label }) => label ?? `higher ${nodes.name[node]}`;

// The three pairs with the most evidence. A number that is below 0 in a cell is one whose lower values go there.
function togetherList(link) {
  const hasNumber = ({ row, column }) => row.label === null || column.label === null;
  const cells = cellsOf(link)
    .flat()
    .filter((cell) => cell.value > 0 || (cell.value < 0 && hasNumber(cell)));
  const ranked = d3.sort(cells, (cell) => -Math.abs(cell.evidence));
  const pairs = ranked.filter((cell) => Math.abs(cell.evidence) >= Math.abs(ranked[0].evidence) / 3);
  function side({ node, label }, up) {
    if (label === null) return moved(node, up);
    const isValue = nodes.kind[node] === "numeric" && Number.isFinite(Number(label));
    return [nodes.name[node], isValue ? ` near ${label}` : [" ", level(label)]];
  }
  const verb = isLead(link) ? " comes before " : " goes with ";
  const item = ({ row, column, value }) =>
    html("li", {}, side(row, value > 0 || column.label === null), verb, side(column, value > 0));
  return html("ul", { id: "together" }, pairs.slice(0, 3).map(item));
}

// The end with more levels runs down the page.
function heatMap(link) {
  const grid = cellsOf(link);
  const cells =
    grid.length >= grid[0].length
      ? grid
      : d3
          .transpose(grid)
          .map((line) => line.map((cell) => ({ ...cell, row: cell.column, column: cell.row })));
  const most = d3.max(cells.flat(), (cell) => Math.abs(cell.evidence)) || 1;
  const heading = (line, scope) =>
    html(
      "th",
      {
        scope,
        title: `${lineName(line)}${line.label === null ? "" : `: ${d3.format(".2~p")(line.share)} of the rows`}`,
      },
      html("span", {}, shortened(lineName(line), 24)),
    );
  const cell = ({ row, column, value, evidence }) => {
    const shade = Math.abs(evidence / most) ** 0.7;
    const style = `--shade: ${Math.round(100 * shade)}%`;
    return html(
      "td",
      {
        class: `${value < 0 ? "negative" : "positive"} ${shade > 0.72 ? "deep" : ""}`,
        style,
        title: `${lineName(row)}, ${lineName(column)}`,
      },
      d3.format(".2f")(value),
    );
  };
  const [{ row, column }] = cells[0];
  const corner = html(
    "td",
    { class: "corner" },
    html("div", {}, shortened(nodes.name[column.node], 24), " →"),
    html("div", {}, shortened(nodes.name[row.node], 24), " ↓"),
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
      cells.map((line) => html("tr", {}, heading(line[0].row, "row"), line.map(cell))),
    ),
  );
  return scrolling(table, "Heat map of levels");
}

const scrolling = (table, label) =>
  html("div", { class: "scrolling", tabindex: 0, role: "region", "aria-label": label }, table);

// A run that lacks the link has a ring on the line of 0.
function historyChart(link) {
  const points = run.history.runs.map((one) => ({
    time: new Date(one.as_of),
    isShown: one.is_shown,
    weight: one.weight[link],
    margin: one.margin[link] ?? 0,
  }));
  const [width, height] = [Math.min(innerWidth - 60, 620), 190];
  const x = d3.scaleUtc(
    d3.extent(points, (point) => point.time),
    [56, width - 24],
  );
  const y = d3
    .scaleLinear(
      d3.extent([0, ...points.flatMap(({ weight, margin }) => [weight - margin, weight + margin])]),
      [height - 34, 10],
    )
    .nice();
  const when = d3.utcFormat(
    points.every(({ time }) => +d3.utcDay(time) === +time) ? "%Y-%m-%d" : "%Y-%m-%d %H:%M",
  );
  const said = ({ weight, margin }) =>
    weight === null ? "not found" : decimals(weight) + (margin ? ` ± ${decimals(margin)}` : "");
  const mark = (point) =>
    svg(
      "g",
      { class: `run ${point.weight === null ? "absent" : ""}` },
      svg("title", {}, `${when(point.time)}: ${said(point)}`),
      svg("line", {
        class: "bar",
        x1: x(point.time),
        x2: x(point.time),
        y1: y(point.weight - point.margin),
        y2: y(point.weight + point.margin),
      }),
      svg("circle", { cx: x(point.time), cy: y(point.weight ?? 0), r: point.isShown ? 6 : 3.5 }),
    );
  const axis = (drawing, transform) =>
    d3
      .select(svg("g", { class: "axis", transform }))
      .call(drawing)
      .node();
  const chart = svg(
    "svg",
    {
      class: `history ${run.is_diff ? "unsigned" : links.kind[link]}`,
      viewBox: `0 0 ${width} ${height}`,
      width,
      "aria-hidden": true,
    },
    axis(d3.axisBottom(x).ticks(Math.min(width / 110, points.length)), `translate(0, ${height - 24})`),
    axis(d3.axisLeft(y).ticks(4), "translate(42, 0)"),
    svg("line", { class: "zero", x1: 42, x2: width - 10, y1: y(0), y2: y(0) }),
    svg("path", {
      class: "trace",
      d: d3
        .line(
          ({ time }) => x(time),
          ({ weight }) => y(weight),
        )
        .defined(({ weight }) => weight !== null)(points),
    }),
    points.map(mark),
  );
  return [
    chart,
    html(
      "details",
      {},
      html("summary", {}, "As a table"),
      listing(["As of", "Weight"], points, (point) => [cell(when(point.time)), numberCell(said(point))], 100),
    ),
  ];
}
