// Each segment's network beside the others', and one pair's weight in each.

const pairKey = (first, second) => first * allNodes.length + second;

// A segment's edges by their pairs, each in the form that both a picture and a list take.
function edgesIn(segment) {
  const { first, second, weight, std_error: error, signed } = segment.edges;
  segment.byPair ??= new Map(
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
  );
  return segment.byPair;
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

// The segments that stand side by side. They are kept between visits.
const shownSegments = run.segments.slice(0, 4);

// All have the overview's nodes in the same spots, and one scale.
function segmentPictures() {
  const inPicture = new Set(run.overview.nodes);
  const isInside = (line) => inPicture.has(line.first) && inPicture.has(line.second);
  const most = Math.max(3 * inPicture.size, 200);
  const drawn = shownSegments.map((segment) =>
    [...edgesIn(segment).values()].filter(isInside).slice(0, most),
  );
  const scale = d3.max(drawn.flat(), (line) => line.size);
  const count = d3.max(drawn, (lines) => lines.length);
  const pictures = shownSegments.map((segment, slot) => {
    const [lines, nEdges] = [drawn[slot], edgesIn(segment).size];
    const part = lines.length < nEdges && `, of which ${whole(lines.length)} are drawn`;
    const about = { title: segment.name, layout: layoutOf(run.overview), lines, scale, count };
    return [
      note(counted(segment.n_rows, "row"), ", ", counted(nEdges, "edge"), part),
      inPicture.size > 0 && new Picture(about).element,
    ];
  });
  return { pictures, legend: legendOf(drawn.flat()) };
}

function comparison(id, title, shown, text) {
  const weightIn = (segment, link) =>
    numberCell(weightText(segment, edgesIn(segment).get(pairKey(...endsOf(link)))));
  const cells = (link) => [
    cell(bothEnds(link)),
    shownSegments.map((segment) => weightIn(segment, link)),
    numberCell(linkTo(link, qValue(links.q_differs[link]) || "untested")),
  ];
  const names = shownSegments.map(({ name }) => shortened(name, 24));
  const [table, more] = listing(["Between", ...names, "q, segments differ"], shown, cells, 15);
  return section(
    id,
    `${title}: ${whole(shown.length)}`,
    note(text),
    shown.length > 0 && [scrolling(table, title), more],
  );
}

// A choice redraws all but the lists to choose from, so that a name can be typed into one to its end.
function segmentsView() {
  const holders = shownSegments.map(() => html("div"));
  const [legend, differing, alike] = [html("div"), html("div"), html("div")];
  const differs = (link) => (links.q_differs[link] ?? Infinity) <= run.fdr;
  function refresh() {
    const drawn = segmentPictures();
    for (const [slot, holder] of holders.entries()) holder.replaceChildren(...present(drawn.pictures[slot]));
    legend.replaceChildren(drawn.legend);
    const surest = d3.sort(allLinks.filter(differs), (link) => links.q_differs[link]);
    differing.replaceChildren(comparison("differing", "Where the segments differ", surest, UNFOUND));
    const others = allLinks.filter((link) => !differs(link));
    alike.replaceChildren(comparison("alike", "Edges with no clear difference", others, "Strongest first."));
  }
  function choice(segment, slot) {
    if (run.segments.length === shownSegments.length) return html("b", {}, segment.name);
    const onchange = ({ target }) => {
      shownSegments[slot] = run.segments[target.selectedIndex];
      refresh();
    };
    const options = run.segments.map((one) =>
      html("option", { selected: one === segment ? "" : null }, one.name),
    );
    return html("select", { id: `segment-${slot}`, "aria-label": `Segment ${slot + 1}`, onchange }, options);
  }
  refresh();
  const figures = shownSegments.map((segment, slot) =>
    html("figure", {}, html("figcaption", {}, choice(segment, slot)), holders[slot]),
  );
  return {
    title: `Segments of ${run.by}`,
    panel: [
      html("section", {}, html("div", { id: "segments" }, figures), legend, heldSegments()),
      differing,
      alike,
    ],
  };
}
