// Every link, to sort, filter and download.

// Two whole names choose that pair. Otherwise each word must be in the name of one end or the other.
function linksMatching(text) {
  const wanted = fold(text);
  const pairs = [...wanted.matchAll(/\s*,\s*|\s+(?:and|→)\s+|\s+/g)]
    .map(({ 0: gap, index }) => [wanted.slice(0, index), wanted.slice(index + gap.length)])
    .filter((pair) => pair.every((name) => folded.includes(name)));
  if (pairs.length && !folded.includes(wanted)) {
    const joins = ([first, second], [one, other]) => folded[first] === one && folded[second] === other;
    return allLinks.filter((link) =>
      pairs.some((pair) => joins(endsOf(link), pair) || joins(endsOf(link).reverse(), pair)),
    );
  }
  const words = wanted.split(/[\s,]+(?:(?:and|→)\s+)?/);
  return allLinks.filter((link) =>
    words.every(
      (word) => folded[links.first[link]].includes(word) || folded[links.second[link]].includes(word),
    ),
  );
}

// The header leaves out the leads from a column's own past, so they are counted apart.
function tallyWithOwnPasts(some) {
  const nOwn = some.length - d3.sum(some, isDrawn);
  return tallyOf(some) + (nOwn ? `, and ${whole(nOwn)} more from a column to itself` : "");
}

function tableSentence() {
  if (!allLinks.length) return run.is_diff ? "No edge changed." : "This run has no edges.";
  const drawn = allLinks.filter(isDrawn);
  const [nIndirect, nUnsure] = [d3.sum(drawn, (link) => !isDirect(link)), d3.sum(drawn, isUnsure)];
  const are = (count) => (count ? `${whole(count)} ${count === 1 ? "is" : "are"}` : "none is");
  const doubts = present([
    links.reason.length > 0 && `${are(nIndirect)} not direct`,
    links.q_value.length > 0 && `${are(nUnsure)} unsure`,
  ]);
  const order = run.is_diff ? "largest changes" : links.reason.length ? "strongest direct ones" : "strongest";
  return [
    `This run has ${tallyOf(drawn)}`,
    doubts.length > 0 && [", of which ", joined(doubts)],
    `. The ${order} come first, until you sort by a heading.`,
  ];
}

function tableView() {
  const count = html("span", { id: "edge-count", role: "status" }, tallyWithOwnPasts(allLinks));
  const filter = html("input", {
    id: "filter",
    type: "search",
    placeholder: "One name, or two",
    "aria-label": "Filter by one name, or two",
    autocomplete: "off",
    oninput: () => {
      const matching = linksMatching(filter.value);
      list.show(matching);
      count.textContent = tallyWithOwnPasts(matching);
    },
  });
  const list = new Listing({
    name: "edges",
    columns: LINK_COLUMNS.filter(({ cell }) => cell),
    fields: LINK_FIELDS,
    items: allLinks,
    atFirst: 100,
    isWide: true,
    tools: [filter, count],
  });
  return { sentence: tableSentence(), panel: [html("section", { id: "edges" }, list.element), glossary()] };
}
