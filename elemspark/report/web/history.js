// A link's weight in the lake's other fits, and the links that only those fits found.

const fits = run.history.runs;

// Each has its `place` in a fit's weights, after this run's own links, and the `last` earlier fit that had it.
// An end may be no column of this run.
const absentLinks = run.history.absent.source.map((source, at) => {
  const [target, lag, place] = [
    run.history.absent.target[at],
    run.history.absent.lag[at],
    allLinks.length + at,
  ];
  return {
    source,
    target,
    lag,
    place,
    last: fits.findLast((fit) => fit.is_earlier && fit.weight[place] !== null),
  };
});
const vanished = absentLinks.filter(({ source, target, last }) => last && source !== target);
const previousFit = fits.findLast((fit) => fit.is_earlier);
const justVanished = (some) => some.filter(({ last }) => last === previousFit);
const tallyOfAbsent = (some) =>
  tally(
    d3.sum(some, ({ lag }) => !lag),
    d3.sum(some, ({ lag }) => lag > 0),
  );
const nFitsWith = (place) => d3.sum(fits, (fit) => fit.weight[place] !== null);

// As `linkBetween`, by the names of its ends. With no lag given, any will do.
function absentBetween(one, other, lag) {
  const from = (source, target) =>
    absentLinks.find(
      (link) => link.source === source && link.target === target && link.lag === (lag ?? link.lag),
    );
  return from(one, other) ?? from(other, one);
}

const absentPhrase = ({ source, target, lag }) =>
  lag
    ? ["lead from ", nameOrLink(source), " to ", nameOrLink(target), ` (${later(lag)})`]
    : ["edge between ", nameOrLink(source), " and ", nameOrLink(target)];

// A link that was in the fit before this one and is gone, as the second sentence of a view.
function vanishedSentence(some) {
  const recent = justVanished(some);
  if (!recent.length) return false;
  const since = `Since the fit of ${previousFit.as_of}, `;
  return recent.length === 1
    ? [since, "the ", absentPhrase(recent[0]), " has vanished."]
    : [
        since,
        `${tallyOfAbsent(recent)} have vanished, of which the strongest was the `,
        absentPhrase(recent[0]),
        ".",
      ];
}

const NOT_A_TEST = "A weak edge may come and go by chance. The command diff tests whether it changed.";

function vanishedSection(some) {
  const recent = justVanished(some);
  const lastWeight = ({ last, place }) => last.weight[place];
  const ends = {
    title: "Between",
    fields: ["source", "target", "lag"].map((field) => [field, (link) => link[field]]),
    cell: ({ source, target, lag }) =>
      cell(
        nameOrLink(source),
        lag ? " → " : html("span", { class: "quiet" }, " and "),
        nameOrLink(target),
        delayOf(lag),
      ),
  };
  const opener = (link) => {
    const { source, target, lag } = link;
    const about = {
      href: address("edge", { source, target, lag }),
      "aria-label": `Open ${pairTitle(source, target, lag)}`,
    };
    return numberCell(html("a", about, decimals(lastWeight(link))));
  };
  const columns = [
    ends,
    { ...numberColumn("Weight then", "last_weight", lastWeight), cell: opener },
    {
      ...textColumn("Last found", "last_found", ({ last }) => last.as_of),
      cell: ({ last }) => numberCell(last.as_of, "quiet"),
    },
  ];
  return (
    some.length > 0 &&
    section(
      "gone",
      `Vanished: ${tallyOfAbsent(some)}`,
      note(
        "Earlier fits found these, and this one does not. ",
        recent.length > 0 &&
          recent.length < some.length &&
          `The fit of ${previousFit.as_of} still had ${tallyOfAbsent(recent)} of them. `,
        NOT_A_TEST,
        run.history.is_cut && " The lake has more.",
      ),
      listing({ name: "vanished", columns, items: some, atFirst: run.n_listed }),
    )
  );
}

function absentView(link) {
  const { source, target, lag, place, last } = link;
  const gone = [source, target].find((name) => !nodeNamed.has(name) || !isModelled(nodeNamed.get(name)));
  const story = last
    ? `has vanished. It was last found on ${last.as_of}, with the weight ${decimals(last.weight[place])}`
    : `is not in this fit. It was first found later, on ${fits.find((fit) => fit.weight[place] !== null).as_of}`;
  return {
    title: pairTitle(source, target, lag),
    sentence: [
      "The ",
      absentPhrase(link),
      ` ${story}`,
      gone !== undefined && [", and ", nameOrLink(gone), " is not in this network"],
      ".",
    ],
    panel: [historySection(place, "unsigned"), note(NOT_A_TEST)],
  };
}

// `place` is a link, or the place of an absent one.
function historySection(place, kind) {
  const { n_fits: nFits, faults } = run.history;
  const among =
    fits.length < nFits
      ? `${fits.length} fits that this page holds, of the lake's ${whole(nFits)}`
      : `lake's ${fits.length} fits`;
  const points = fits.map((fit) => ({ fit, weight: fit.weight[place], margin: fit.margin[place] }));
  const columns = [
    textColumn("As of", "as_of", ({ fit }) => fit.as_of),
    {
      title: "Weight",
      fields: ["weight", "margin"].map((field) => [field, (point) => point[field]]),
      cell: (point) => numberCell(pointText(point)),
    },
  ];
  return (
    (fits.length > 1 || faults.length > 0) &&
    section(
      "history",
      "Over time",
      fits.length > 1 && [
        html("p", {}, `Found in ${nFitsWith(place)} of the ${among}.`),
        historyChart(points, kind),
        note(
          "Bars are 95% intervals, and a ring is a fit that did not find it.",
          !run.is_diff && " The largest mark is this run.",
        ),
        html(
          "details",
          {},
          html("summary", {}, "As a table"),
          listing({ name: "history", columns, items: points, atFirst: 100 }),
        ),
      ],
      faults.slice(0, 3).map((fault) => note(`A run is left out here. ${fault}`)),
    )
  );
}

const pointText = ({ weight, margin }) =>
  weight === null ? "not found" : decimals(weight) + (margin ? ` ± ${decimals(margin)}` : "");

// The fits are evenly spaced, so that two of one minute stand as far apart as two nights.
function historyChart(points, kind) {
  const [width, height] = [Math.min(innerWidth - 60, 620), 190];
  const times = points.map(({ fit }) => fit.as_of);
  const room = textWidth(times[0]) + 12;
  const x = d3.scalePoint(times, [Math.max(56, room / 2), width - room / 2]);
  const y = d3
    .scaleLinear(
      d3.extent([0, ...points.flatMap(({ weight, margin }) => [weight - margin, weight + margin])]),
      [height - 34, 10],
    )
    .nice();
  function mark(point) {
    const [at, { weight, margin, fit }] = [x(point.fit.as_of), point];
    return svg(
      "g",
      { class: `run ${weight === null ? "absent" : ""}` },
      svg("title", {}, `${fit.as_of}: ${pointText(point)}`),
      svg("line", { class: "bar", x1: at, x2: at, y1: y(weight - margin), y2: y(weight + margin) }),
      svg("circle", { cx: at, cy: y(weight ?? 0), r: fit.is_shown ? 6 : 3.5 }),
    );
  }
  const axis = (drawing, transform) =>
    d3
      .select(svg("g", { class: "axis", transform }))
      .call(drawing)
      .node();
  const ticks = times.filter((_, at) => (times.length - 1 - at) % Math.ceil(room / x.step()) === 0);
  const trace = d3
    .line(
      ({ fit }) => x(fit.as_of),
      ({ weight }) => y(weight),
    )
    .defined(({ weight }) => weight !== null);
  return svg(
    "svg",
    { class: `history ${kind}`, viewBox: `0 0 ${width} ${height}`, width, "aria-hidden": true },
    axis(d3.axisBottom(x).tickValues(ticks), `translate(0, ${height - 24})`),
    axis(d3.axisLeft(y).ticks(4), "translate(42, 0)"),
    svg("line", { class: "zero", x1: 42, x2: width - 10, y1: y(0), y2: y(0) }),
    svg("path", { class: "trace", d: trace(points) }),
    points.map(mark),
  );
}
