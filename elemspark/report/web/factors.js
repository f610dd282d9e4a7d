// The hidden factors, by the columns that each moves. A cell is a number, or one level of a category.

const { loadings } = run;
const LOADINGS =
  "A loading is how far a usual move of the factor moves a column, in that column's own standard deviations.";

// Each row has a `factor` and the place `at` of a cell. `describe` gives the start of its first cell.
function loadingListing(title, items, describe, atFirst) {
  const loadingOf = ({ factor, at }) => loadings.factors[factor][at];
  const scale = scaleFor([{ interval: d3.extent(items, loadingOf) }]);
  const bar = (loading) =>
    intervalChart({ weight: loading, interval: [0, loading] }, loading < 0 ? "negative" : "positive", scale);
  const subject = {
    title,
    fields: [
      ["factor", ({ factor }) => factor + 1],
      ["name", ({ at }) => nodes.name[loadings.node[at]]],
      ["level", ({ at }) => loadings.level[at]],
    ],
    cell: (row) => cell(describe(row), levelOfCell(row.at)),
  };
  const columns = [
    subject,
    numberColumn("Loading", "loading", loadingOf, d3.format(".2f")),
    { title: "", cell: (row) => chartCell(bar(loadingOf(row))) },
  ];
  return listing({ name: "loadings", columns, items, atFirst });
}

const levelOfCell = (at) => loadings.level[at] !== null && [" ", level(loadings.level[at])];

function factorsView() {
  const ranked = loadings.factors.map((own) => d3.sort(own.keys(), (at) => -Math.abs(own[at])));
  const lists = ranked.map((places, factor) => {
    const rows = places.map((at) => ({ factor, at }));
    const list = loadingListing("Moves most", rows, ({ at }) => named(loadings.node[at]), 15);
    return section(`factor-${factor + 1}`, `Factor ${factor + 1}`, list);
  });
  const movedMost = [...new Set(ranked[0].map((at) => loadings.node[at]))].slice(0, 3);
  return {
    title: counted(lists.length, "hidden factor"),
    sentence: [
      lists.length > 1
        ? `${lists.length} things outside the table each move`
        : "Something outside the table moves",
      " many columns at once, and the edges join only what is left. ",
      lists.length > 1 ? "The first moves " : "It moves ",
      joined(movedMost.map(named)),
      " most.",
    ],
    subtitle: LOADINGS,
    panel: html("div", { id: "factors" }, lists),
  };
}

function loadingsOf(node) {
  const places = d3.range(loadings.node.length).filter((at) => loadings.node[at] === node);
  const rows = d3.cross(loadings.factors.keys(), places, (factor, at) => ({ factor, at }));
  const describe = ({ factor }) => html("a", { href: address("factors") }, `Factor ${factor + 1}`);
  return (
    rows.length > 0 &&
    section("loadings", "Hidden factors", note(LOADINGS), loadingListing("Factor", rows, describe, 20))
  );
}
