// The hidden factors, by the columns that each moves. A cell is a number, or one level of a category.

const { loadings } = run;
const LOADINGS =
  "A loading is how far one deviation of a factor moves a column, in that column's own deviations.";

// Each row is a `name` and a `loading`.
function loadingListing(heading, rows, atFirst) {
  const scale = scaleFor([{ interval: d3.extent(rows, (row) => row.loading) }]);
  const bar = (loading) =>
    intervalChart({ weight: loading, interval: [0, loading] }, loading < 0 ? "negative" : "positive", scale);
  return listing(
    [heading, "Loading", ""],
    rows,
    ({ name, loading }) => [cell(name()), numberCell(d3.format(".2f")(loading)), chartCell(bar(loading))],
    atFirst,
  );
}

const levelOfCell = (at) => loadings.level[at] !== null && [" ", level(loadings.level[at])];

function factorsView() {
  const lists = loadings.factors.map((own, factor) => {
    const rows = own.map((loading, at) => ({
      loading,
      name: () => [named(loadings.node[at]), levelOfCell(at)],
    }));
    return section(
      `factor-${factor + 1}`,
      `Factor ${factor + 1}`,
      loadingListing(
        "Moves most",
        d3.sort(rows, (row) => -Math.abs(row.loading)),
        15,
      ),
    );
  });
  return {
    title: counted(lists.length, "hidden factor"),
    subtitle: `Each is something outside the table that moves many columns at once, and the edges join what they leave. ${LOADINGS}`,
    panel: html("div", { id: "factors" }, lists),
  };
}

function loadingsOf(node) {
  const cells = d3.range(loadings.node.length).filter((at) => loadings.node[at] === node);
  const name = (factor, at) => () => [
    html("a", { href: address("factors") }, `Factor ${factor + 1}`),
    levelOfCell(at),
  ];
  const rows = loadings.factors.flatMap((own, factor) =>
    cells.map((at) => ({ loading: own[at], name: name(factor, at) })),
  );
  return (
    rows.length > 0 &&
    section("loadings", "Hidden factors", note(LOADINGS), loadingListing("Factor", rows, 20))
  );
}
