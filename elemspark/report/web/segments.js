// Each segment's network beside the others', and one pair's weight in each.

const pairKey = (first, second) => Math.min(first, second) * allNodes.length + Math.max(first, second);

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
        { ...line, error: error[at], ...estimate(weight[at], error[at], rangeOf(signed[at])) },
      ];
    }),
  );
  return segment.byPair;
}

const weightText = (segment, own) =>
  own?.value ?? (segment.n_rows < run.least_segment ? "too few rows" : "not found");
const UNFOUND =
  "A small segment may lack an edge only because it has few rows. The q-value tells whether the segments differ.";
const heldSegments = () =>
  run.segments.length < run.n_segments &&
  note(
    `This page holds the largest ${run.segments.length} of the ${whole(run.n_segments)} segments, and the lake has them all.`,
  );
const differs = (link) => (links.q_differs[link] ?? Infinity) <= run.fdr;
const N_SIDE_BY_SIDE = 4;

// A pair in each segment: its `own` edge there, its `gap` to the middle segment's weight, and by how many
// standard errors the two are `apart`. An edge that was not found counts as 0, as well known as the rows allow.
function acrossSegments(first, second) {
  const rows = run.segments.map((segment) => ({
    segment,
    own: edgesIn(segment).get(pairKey(first, second)),
  }));
  const isFitted = ({ segment }) => segment.n_rows >= run.least_segment;
  const middle = d3.median(rows.filter(isFitted), ({ own }) => own?.weight ?? 0);
  const errorOf = ({ segment, own }) => Math.max(own?.error ?? 0, 1 / Math.sqrt(segment.n_rows));
  return rows.map((row) => {
    const gap = isFitted(row) ? Math.abs((row.own?.weight ?? 0) - middle) : 0;
    return { ...row, gap, apart: gap / errorOf(row) };
  });
}

const oddestFor = (link) => d3.greatest(acrossSegments(...endsOf(link)), ({ apart }) => apart);

// The three whose weights lie furthest from the others' on the edges that differ, and then the largest of the
// rest to compare them with. Chance gives up to three standard errors, so such gaps do not count.
function segmentsThatDiffer(differing) {
  if (run.segments.length <= N_SIDE_BY_SIDE) return [...run.segments];
  const gaps = differing.slice(0, 2000).flatMap((link) => acrossSegments(...endsOf(link)));
  const distances = d3.rollup(
    gaps.filter(({ apart }) => apart > 3),
    (own) => d3.sum(own, ({ gap }) => gap ** 2),
    ({ segment }) => segment,
  );
  const odd = d3.sort(distances.keys(), (segment) => -distances.get(segment)).slice(0, N_SIDE_BY_SIDE - 1);
  return [...new Set([...odd, ...run.segments])].slice(0, N_SIDE_BY_SIDE);
}

function segmentSection(first, second, link) {
  const rows = acrossSegments(first, second);
  const found = present(rows.map(({ own }) => own));
  if (!rows.length || (link === undefined && !found.length)) return false;
  const [scale, q] = [scaleFor(found), links.q_differs[link]];
  const isOddFirst = differs(link) && rows.length > N_SIDE_BY_SIDE;
  const columns = [
    textColumn("Segment", "segment", ({ segment }) => segment.name),
    numberColumn("Rows", "n_rows", ({ segment }) => segment.n_rows, whole),
    {
      ...numberColumn("Weight", "weight", ({ own }) => own?.weight),
      cell: ({ segment, own }) => numberCell(weightText(segment, own)),
    },
    intervalColumn(({ own }) => own),
    { title: "", cell: ({ own }) => chartCell(own && intervalChart(own, own.kind, scale)) },
  ];
  const items = isOddFirst ? d3.sort(rows, ({ apart }) => -apart) : rows;
  return section(
    "by-segment",
    `In each segment of ${run.by}`,
    q != null &&
      html(
        "p",
        {},
        `The weight ${differs(link) ? "differs" : "does not differ clearly"} among the segments (q-value ${qValue(q)}).`,
        isOddFirst && " Those that differ most come first.",
      ),
    listing({ name: "segments", columns, items, atFirst: 20, isWide: true }),
    note(UNFOUND),
    heldSegments(),
  );
}

// All have the overview's nodes in the same spots, and one scale.
function segmentPictures(shownSegments) {
  const inPicture = new Set(run.overview.nodes);
  const isInside = (line) => inPicture.has(line.first) && inPicture.has(line.second);
  const most = Math.max(3 * inPicture.size, 200);
  const drawn = shownSegments.map((segment) =>
    [...edgesIn(segment).values()].filter(isInside).slice(0, most),
  );
  const scale = d3.max(drawn.flat(), (line) => line.size);
  const count = d3.max(drawn, (lines) => lines.length);
  const legend = legendOf(drawn.flat());
  const pictures = shownSegments.map((segment, slot) => {
    const [lines, nEdges] = [drawn[slot], edgesIn(segment).size];
    const part = lines.length < nEdges && `, of which ${whole(lines.length)} are drawn`;
    const about = { title: segment.name, layout: layoutOf(run.overview), lines, scale, count };
    const picture = inPicture.size > 0 && new Picture(about);
    return [
      note(counted(segment.n_rows, "row"), ", ", counted(nEdges, "edge"), part),
      picture && [
        picture.element,
        filled(
          button("Save image", () => downloadPicture(picture, legend)),
          { class: "save" },
        ),
      ],
    ];
  });
  return { pictures, legend };
}

// The table has the segments that stand side by side, and its download has them all.
function comparison(id, title, items, shownSegments, text) {
  const ownIn = (segment, link) => edgesIn(segment).get(pairKey(...endsOf(link)));
  const weightIn = (segment) => ({
    ...numberColumn(segment.name, segment.name, (link) => ownIn(segment, link)?.weight),
    cell: (link) => numberCell(weightText(segment, ownIn(segment, link))),
  });
  const hasOddest = id === "differing" && run.segments.length > N_SIDE_BY_SIDE;
  const last = present([
    hasOddest && textColumn("Differs most in", "differs_most_in", (link) => oddestFor(link).segment.name),
    {
      ...numberColumn("q, segments differ", "q_differs", ofLink("q_differs")),
      cell: (link) => numberCell(linkTo(link, qValue(links.q_differs[link]) || "untested")),
    },
  ]);
  const columns = [
    { title: "Between", cell: (link) => cell(bothEnds(link)) },
    shownSegments.map(weightIn),
    last,
  ];
  const fields = [...END_COLUMNS, ...run.segments.map(weightIn), ...last].flatMap((column) => column.fields);
  return section(
    id,
    `${title}: ${whole(items.length)}`,
    note(text),
    items.length > 0 && listing({ name: id, columns, fields, items, atFirst: 15, isWide: true }),
  );
}

function segmentsSentence(differing, nEdges) {
  const among = `among the ${whole(run.n_segments)} segments of ${run.by}`;
  if (!differing.length) return `No edge differs clearly ${among}, so one network serves them all.`;
  const [link] = differing;
  const odd = oddestFor(link);
  const fitted = acrossSegments(...endsOf(link)).filter(
    ({ segment }) => segment !== odd.segment && segment.n_rows >= run.least_segment,
  );
  const usual = d3.least(fitted, ({ apart }) => apart);
  const within = ({ segment, own }) => [
    own ? `is ${own.value} in ` : "is not found in ",
    level(segment.name),
  ];
  return [
    `${whole(differing.length)} of the ${counted(nEdges, "edge")} ${differing.length > 1 ? "differ" : "differs"} ${among}. `,
    [
      "The clearest case is the ",
      linkPhrase(link),
      ", whose weight ",
      within(odd),
      usual && [" but ", within(usual)],
      ".",
    ],
  ];
}

// A choice redraws all but the lists to choose from, so that a name can be typed into one to its end.
function segmentsView() {
  const edges = allLinks.filter((link) => !isLead(link));
  const surest = d3.sort(edges.filter(differs), isExact, (link) => links.q_differs[link]);
  const others = edges.filter((link) => !differs(link));
  const shown = segmentsThatDiffer(surest);
  const holders = shown.map(() => html("div"));
  const [legend, differing, alike] = [html("div"), html("div"), html("div")];
  function refresh() {
    const drawn = segmentPictures(shown);
    for (const [slot, holder] of holders.entries()) holder.replaceChildren(...present(drawn.pictures[slot]));
    legend.replaceChildren(drawn.legend);
    differing.replaceChildren(comparison("differing", "Where the segments differ", surest, shown, UNFOUND));
    alike.replaceChildren(
      comparison("alike", "Edges with no clear difference", others, shown, "Strongest first."),
    );
  }
  function choice(segment, slot) {
    if (run.segments.length === shown.length) return html("b", {}, segment.name);
    const onchange = ({ target }) => {
      shown[slot] = run.segments[target.selectedIndex];
      refresh();
    };
    const options = run.segments.map((one) =>
      html("option", { selected: one === segment ? "" : null }, one.name),
    );
    return html("select", { id: `segment-${slot}`, "aria-label": `Segment ${slot + 1}`, onchange }, options);
  }
  refresh();
  const figures = shown.map((segment, slot) =>
    html("figure", {}, html("figcaption", {}, choice(segment, slot)), holders[slot]),
  );
  const chosen = surest.length ? "those that differ most, and one to compare them with" : "the largest";
  return {
    title: `Segments of ${run.by}`,
    sentence: segmentsSentence(surest, edges.length),
    subtitle:
      run.segments.length > shown.length &&
      `The page opens with ${chosen}. Choose any other above its picture.`,
    panel: [
      html("section", {}, html("div", { id: "segments" }, figures), legend, heldSegments()),
      differing,
      alike,
    ],
  };
}
