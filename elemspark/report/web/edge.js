// One edge or lead: what it says, how sure it is, its levels, its segments and its past.

function edgeView({ source, target, lag: written }) {
  const [first, second, lag] = [nodeNamed.get(source), nodeNamed.get(target), Number(written ?? 0)];
  const known = first !== undefined && second !== undefined;
  const link = known ? linkBetween(first, second, lag) : undefined;
  const bySegment = known && !lag && segmentSection(first, second, link);
  if (link === undefined && !bySegment) return missing(`There is no link from “${source}” to “${target}”.`);
  const title = linkTitle(first, second, lag);
  if (link === undefined)
    return {
      title,
      panel: [
        html(
          "p",
          { id: "sentence" },
          named(first),
          " and ",
          named(second),
          " are joined in some segments, but not in all rows together.",
        ),
        bySegment,
      ],
    };
  return {
    title,
    stage: !isLoop(link) && pairStage(link),
    panel: [
      html(
        "section",
        {},
        html("p", { id: "sentence" }, sentence(link)),
        !isDirect(link) && html("p", { id: "why" }, "This link is not direct: ", whyNot(link), "."),
        hasArrow(link) && html("p", { id: "arrow" }, arrowSentence(link)),
        figures(link),
      ),
      levelSection(link),
      bySegment,
      historySection(link),
      glossary(),
    ],
  };
}

function figures(link) {
  const own = estimateOf(link);
  const figure = (id, term, value) =>
    value && html("div", { id }, html("dt", {}, term), html("dd", {}, value));
  const scale = d3.scaleLinear(
    run.is_diff && Math.abs(own.weight) < 0.8 ? [-1, 1] : rangeOf(links.signed[link]),
    [2, 98],
  );
  const isUnsure = !run.is_diff && own.interval && own.interval[0] * own.interval[1] <= 0;
  const ticks = d3.ticks(...scale.domain(), 4).map((tick) => html("span", {}, d3.format("~f")(tick)));
  return [
    html(
      "dl",
      { class: "figures" },
      figure("weight", run.is_diff ? "Change" : "Weight", decimals(own.weight)),
      figure("interval", "95% interval", intervalText(own)),
      figure("q-value", "q-value", qValue(links.q_value[link])),
    ),
    html(
      "div",
      { class: "gauge", "aria-hidden": true },
      intervalChart(own, links.kind[link], scale),
      html("div", {}, ticks),
    ),
    isUnsure &&
      html(
        "p",
        { id: "unsure" },
        "Its interval reaches 0, so take this link as unsure, whatever its q-value.",
      ),
  ];
}

function levelSection(link) {
  const [first, second] = endsOf(link);
  const hasLevels = [first, second].some((node) => nodes.kind[node] === "categorical");
  if (!links.grid[link].length) {
    const why = run.is_diff
      ? "A diff keeps no levels. The report of a fit of either side shows them."
      : "This page has no room for its levels. The lake has them.";
    return hasLevels && note(why);
  }
  const unseen = [first, second].filter(
    (node) => nodes.kind[node] === "categorical" && d3.sum(nodes.shares[node]) < 0.98,
  );
  return section(
    "levels",
    hasLevels ? "Which levels go together" : "Which values go together",
    togetherList(link),
    heatMap(link),
    note(
      "Blue is more often than the other columns explain, and red less often. The shade allows for how common the levels are, since a rare level's figure is unsure. ",
      isLead(link)
        ? "The figures are slopes, over the later level's share"
        : "The figures are the lake's potentials",
      [first, second].some((node) => nodes.labels[node].includes(null)) &&
        ", for one deviation of the number",
      ": read their signs and order. ",
      unseen.map((node) => `The rarest levels of ${nodes.name[node]} are not shown. `),
    ),
  );
}

function historySection(link) {
  const { runs, n_fits: nFits, faults } = run.history;
  const nFound = d3.sum(runs, (one) => one.weight[link] !== null);
  const among =
    runs.length < nFits
      ? `${runs.length} fits that this page holds, of the lake's ${whole(nFits)}`
      : `lake's ${runs.length} fits`;
  return (
    (runs.length > 1 || faults.length > 0) &&
    section(
      "history",
      "Over time",
      runs.length > 1 && [
        html("p", {}, `Found in ${nFound} of the ${among}.`),
        historyChart(link),
        note(
          "Bars are 95% intervals, and a ring is a fit that did not find it.",
          !run.is_diff && " The large dot is this run.",
        ),
      ],
      faults.slice(0, 3).map((fault) => note(`A run is left out here. ${fault}`)),
    )
  );
}

function pairStage(link) {
  const [first, second] = endsOf(link);
  const [ofFirst, ofSecond] = [first, second].map((end) =>
    nearest(end, 9).filter((node) => node !== first && node !== second),
  );
  const shown = linksAmong([...new Set([first, second, ...ofFirst, ...ofSecond])]).filter((one) =>
    endsOf(one).some((node) => node === first || node === second),
  );
  const layout = () => aroundPair(first, second, ofFirst, ofSecond);
  return stage(
    { title: "The two ends", layout, lines: shown.map(lineOf), centres: [first, second] },
    "The two ends, with their strongest other neighbours.",
  );
}
