// Each segment's network beside the others', and one pair's weight in each.

const pairKey = (first, second) => first * allNodes.length + second;

// A segment's edges by their pairs, each in the form that both a picture and a list take.
function edgesIn(segment) {
  const { first, second, weight, std_error: error, signed } = segment.edges;
  return (segment.byPair ??= new Map(
    first.map((_, at) => {
      const kind = !signed[at] ? "unsigned" : weight[at] < 0 ? "negative" : "positive";
      const line = {
        first: first[at],
        second: second[at],
        lag: 0,
        size: Math.abs(weight[at]),
        kind,
        value: decimals(weight[at]),
      };
      return [
        pairKey(first[at], second[at]),
        { ...line, ...estimate(weight[at], error[at], rangeOf(signed[at])) },
      ];
    }),
  ));
}

const weightText = (segment, own) =>
  own?.value ?? (segment.n_rows < run.least_segment ? "too few rows" : "not found");
const UNFOUND =
  "An edge that a segment lacks may only be out of reach of its rows, so it is the test that tells of a difference.";
const heldSegments = () =>
  run.segments.length < run.n_segments &&
  note(
    `This page holds the largest ${run.segments.length} of the ${whole(run.n_segments)} segments, and the lake has them all.`,
  );

function segmentSection(first, second, link) {
  const rows = run.segments.map((segment) => ({
    segment,
    own: edgesIn(segment).get(pairKey(first, second)),
  }));
  const found = present(rows.map(({ own }) => own));
  if (!rows.length || (link === undefined && !found.length)) return false;
  const [scale, q] = [scaleFor(found), links.q_differs[link]];
  const cells = ({ segment, own }) => [
    cell(html("span", { class: "name" }, segment.name)),
    numberCell(whole(segment.n_rows), "quiet"),
    numberCell(weightText(segment, own)),
    numberCell(own && intervalText(own), "quiet"),
    chartCell(own && intervalChart(own, own.kind, scale)),
  ];
  const [table, more] = listing(["Segment", "Rows", "Weight", "95% interval", ""], rows, cells, 20);
  return section(
    "by-segment",
    `In each segment of ${run.by}`,
    q != null &&
      html(
        "p",
        {},
        `The weight ${q <= run.fdr ? "differs" : "does not differ clearly"} among the segments (q-value ${qValue(q)}).`,
      ),
    scrolling(table, "Segments"),
    more,
    note(UNFOUND),
    heldSegments(),
  );
}

// Up to four at once, which the address names by their places. All have the overview's nodes in the same
// spots, and one scale.
function segmentsView({ shown: written = "" }) {
  const asked = written
    .split(",")
    .filter((at) => /^\d+$/.test(at) && run.segments[at])
    .map(Number);
  const places = (asked.length ? asked : d3.range(run.segments.length)).slice(0, 4);
  const shown = places.map((at) => run.segments[at]);
  const inPicture = new Set(run.overview.nodes);
  const drawable = shown.map((segment) =>
    [...edgesIn(segment).values()].filter((line) => inPicture.has(line.first) && inPicture.has(line.second)),
  );
  const scale = d3.max(drawable.flat(), (line) => line.size);
  function panelOf(segment, slot) {
    const onchange = ({ target }) =>
      visit(address("segments", { shown: places.with(slot, target.selectedIndex) }));
    const options = run.segments.map((one) =>
      html("option", { selected: one === segment ? "" : null }, one.name),
    );
    const choice =
      run.segments.length > shown.length
        ? html("select", { id: `segment-${slot}`, "aria-label": `Segment ${slot + 1}`, onchange }, options)
        : html("b", {}, segment.name);
    const lines = drawable[slot].slice(0, Math.max(3 * inPicture.size, 200));
    const count = edgesIn(segment).size;
    const caption = ` ${counted(segment.n_rows, "row")}, ${counted(count, "edge")}${lines.length < count ? `, of which ${whole(lines.length)} are drawn` : ""}`;
    const picture =
      inPicture.size > 0 &&
      new Picture({ title: segment.name, layout: layoutOf(run.overview), lines, scale }).element;
    return html(
      "figure",
      {},
      html("figcaption", {}, choice, html("span", { class: "quiet" }, caption)),
      picture,
    );
  }
  const compared = (id, title, own, text) => {
    const weightIn = (segment, link) =>
      numberCell(weightText(segment, edgesIn(segment).get(pairKey(...endsOf(link)))));
    const cells = (link) => [
      cell(bothEnds(link)),
      shown.map((segment) => weightIn(segment, link)),
      numberCell(linkTo(link, qValue(links.q_differs[link]) || "untested")),
    ];
    const [table, more] = listing(
      ["Between", ...shown.map(({ name }) => shortened(name, 24)), "q, segments differ"],
      own,
      cells,
      15,
    );
    return section(
      id,
      `${title}: ${whole(own.length)}`,
      note(text),
      own.length > 0 && [scrolling(table, title), more],
    );
  };
  const differs = (link) => (links.q_differs[link] ?? Infinity) <= run.fdr;
  return {
    title: `Segments of ${run.by}`,
    panel: [
      html(
        "section",
        {},
        html("div", { id: "segments" }, shown.map(panelOf)),
        legendOf(drawable.flat()),
        heldSegments(),
      ),
      compared(
        "differing",
        "Where the segments differ",
        d3.sort(allLinks.filter(differs), (link) => links.q_differs[link]),
        UNFOUND,
      ),
      compared(
        "alike",
        "Edges with no clear difference",
        allLinks.filter((link) => !differs(link)),
        "Strongest first.",
      ),
    ],
  };
}
