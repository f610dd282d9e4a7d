// Tables that show their first rows, and more on request.

const cell = (...content) => html("td", {}, content);
const numberCell = (text, more = "") => html("td", { class: `number ${more}` }, text);
const chartCell = (chart) => html("td", { class: "chart" }, chart);
const linkTo = (link, ...text) =>
  html(
    "a",
    { href: linkAddress(link), "aria-label": `Open ${linkTitle(...endsOf(link), links.lag[link])}` },
    text,
  );
const spot = (community) => html("i", { class: `spot ${colourClass(community)}` });

// A heading is its text, or a cell. `cellsOfItem` gives one row's cells, and each heading takes the class of
// its column.
function listing(headings, items, cellsOfItem, atFirst = 10) {
  const body = html("tbody");
  const more = button("", () => add(Math.max(100, body.rows.length))[0].querySelector("a")?.focus());
  function add(count) {
    const rows = items
      .slice(body.rows.length, body.rows.length + count)
      .map((item) => html("tr", {}, cellsOfItem(item)));
    for (const row of rows) body.append(row);
    more.textContent = `Show more: ${whole(items.length - body.rows.length)} left`;
    more.hidden = body.rows.length === items.length;
    return rows;
  }
  const [first] = add(atFirst);
  const head = headings.map((text, at) =>
    filled(text instanceof Node ? text : html("th", {}, text), {
      scope: "col",
      class: first?.cells[at].className,
    }),
  );
  return [html("table", {}, head.length > 0 && html("thead", {}, html("tr", {}, head)), body), more];
}

// Links with their weights and intervals. `describe` gives each one's first cell.
function linkListing(heading, shown, describe, atFirst) {
  if (run.is_diff) {
    const cells = (link) => [
      cell(describe(link)),
      cell(linkTo(link, key(links.kind[link]))),
      ...[links.weight_before, links.weight_after].map((side) => numberCell(decimals(side[link]))),
    ];
    return listing([heading, "Change", "Before", "After"], shown, cells, atFirst);
  }
  const scale = scaleFor(shown.map(estimateOf));
  const cells = (link) => {
    const own = estimateOf(link);
    return [
      cell(describe(link), !isDirect(link) && html("div", { class: "quiet" }, whyNot(link))),
      numberCell(linkTo(link, decimals(own.weight))),
      numberCell(intervalText(own), "quiet"),
      chartCell(intervalChart(own, links.kind[link], scale)),
    ];
  };
  return listing(
    [heading, "Weight", links.std_error.length ? "95% interval" : "", ""],
    shown,
    cells,
    atFirst,
  );
}

const lagOf = (link) => [" ", html("span", { class: "quiet whole" }, `lag ${links.lag[link]}`)];

function bothEnds(link) {
  const [first, second] = inOrder(link).map(named);
  return isLead(link) || hasArrow(link)
    ? [first, " → ", second, isLead(link) && lagOf(link)]
    : [first, html("span", { class: "quiet" }, " and "), second];
}
