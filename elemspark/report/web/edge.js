// One edge or lead: what it says, how sure it is, its levels, its segments and its past.

// An address may name the ends in either order. With no lag it means the edge, or else the strongest lead.
function edgeView({ source, target, lag: written }) {
  const [first, second] = [source, target].map((name) => nodeNamed.get(name));
  const lag = written === undefined ? undefined : Number(written);
  const isKnown = first !== undefined && second !== undefined;
  const between = isKnown ? linksAt[first].filter((one) => otherEnd(one, first) === second) : [];
  const link = isKnown
    ? (linkBetween(first, second, lag ?? 0) ?? (lag === undefined ? between[0] : undefined))
    : undefined;
  const absent = absentBetween(source, target, lag);
  // A lead that has vanished is not the lead that runs the other way.
  const isOpposite =
    link !== undefined && isLead(link) && links.first[link] !== first && absent?.source === source;
  if (link !== undefined && !isOpposite) return linkView(link);
  const bySegment = isKnown && !lag && segmentSection(first, second);
  if (absent) {
    const view = absentView(absent);
    return { ...view, panel: [view.panel, bySegment] };
  }
  if (!isKnown) return missing(`There is no column “${first === undefined ? source : target}”.`);
  const title = linkTitle(first, second, 0);
  const ends = joined([first, second].map(named));
  if (bySegment)
    return {
      title,
      sentence: [ends, " have an edge in some segments, but not in all rows together."],
      panel: bySegment,
    };
  const what = lag === undefined || lag === 0 ? "edge" : "lead of that length";
  return {
    title,
    sentence: [
      ends,
      run.is_diff ? ` have no ${what} that changed clearly.` : ` have no ${what} in this run.`,
    ],
    panel:
      between.length > 0 &&
      section(
        "others",
        `They do have ${tallyOf(between)}`,
        linkListing("edges", "Between", between, bothEnds, 20),
      ),
  };
}

function linkView(link) {
  const [first, second] = endsOf(link);
  return {
    title: linkTitle(first, second, links.lag[link]),
    sentence: linkSentence(link),
    stage: !isLoop(link) && pairStage(link),
    panel: [
      noticeSection([first, second]),
      html(
        "section",
        { id: "figures" },
        !isDirect(link) &&
          html("p", { id: "why" }, `This ${nounOf(link)} is not direct: `, whyNot(link), "."),
        hasArrow(link) && html("p", { id: "arrow" }, arrowSentence(link)),
        figures(link),
        csvButton("edge", () => csvRows(LINK_FIELDS, [link])),
      ),
      levelSection(link),
      !isLead(link) && segmentSection(first, second, link),
      historySection(link, run.is_diff ? "unsigned" : links.kind[link]),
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
  ];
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
