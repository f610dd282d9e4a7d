// Lists of edges and leads. Each has the same columns in its download, whichever of them it shows.

const linkTo = (link, ...text) =>
  html(
    "a",
    { href: linkAddress(link), "aria-label": `Open ${linkTitle(...endsOf(link), links.lag[link])}` },
    text,
  );
const flag = (text, title) => [" ", html("span", { class: "flag", title }, text)];
const unsureFlag = (link) => isUnsure(link) && flag("unsure", `It is ${sureness(link)}.`);
const noticeFlags = (node) =>
  noticesOn(node).map(({ code, text }) => flag(CAUTIONS[code] ?? "has a notice", text));
const delayOf = (lag) => lag > 0 && [" ", html("span", { class: "quiet delay" }, later(lag))];

function bothEnds(link) {
  const [first, second] = inOrder(link).map(named);
  return isLead(link) || hasArrow(link)
    ? [first, " → ", second, delayOf(links.lag[link])]
    : [first, html("span", { class: "quiet" }, " and "), second];
}

// Names sort as people read them, x2 before x10.
function nameRank() {
  if (!nodes.rank) {
    const { compare } = new Intl.Collator("en", { numeric: true });
    nodes.rank = new Uint32Array(allNodes.length);
    const byName = allNodes.toSorted((a, b) => compare(nodes.name[a], nodes.name[b]));
    for (const [rank, node] of byName.entries()) nodes.rank[node] = rank;
  }
  return nodes.rank;
}

const ofLink = (field) => (link) => links[field][link];
const endColumn = (title, field, ends) => ({
  title,
  fields: [[field, (link) => nodes.name[ends[link]]]],
  order: (link) => nameRank()[ends[link]],
  cell: (link) => cell(named(ends[link])),
});
const END_COLUMNS = [endColumn("Source", "source", links.first), endColumn("Target", "target", links.second)];
const SIDE_COLUMNS = [
  numberColumn("Before", "weight_before", ofLink("weight_before")),
  numberColumn("After", "weight_after", ofLink("weight_after")),
];
const WEIGHT_COLUMN = {
  ...numberColumn(run.is_diff ? "Change" : "Weight", "weight", ofLink("weight")),
  cell: (link) => numberCell(linkTo(link, decimals(links.weight[link]))),
};

const LINK_COLUMNS = present([
  END_COLUMNS,
  run.step && {
    title: "Delay",
    fields: [
      ["lag", ofLink("lag")],
      ["delay", (link) => (isLead(link) ? run.lags[links.lag[link]][0] : null)],
    ],
    order: ofLink("lag"),
    cell: (link) => numberCell(isLead(link) && run.lags[links.lag[link]][0]),
  },
  run.is_diff && [
    { ...textColumn("How", "change", ofLink("kind")), cell: (link) => cell(key(links.kind[link])) },
    SIDE_COLUMNS,
  ],
  WEIGHT_COLUMN,
  !run.is_diff && {
    title: "Direction",
    fields: [["signed", ofLink("signed")]],
    order: (link) => KINDS[links.kind[link]],
    cell: (link) => cell(key(links.kind[link])),
  },
  links.std_error.length > 0 && [
    { fields: [["std_error", ofLink("std_error")]] },
    intervalColumn(estimateOf),
  ],
  links.reason.length > 0 && {
    title: "Not direct",
    fields: [
      ["reason", ofLink("reason")],
      ["via", (link) => links.via[link]?.join(", ")],
    ],
    order: (link) => (isDirect(link) ? null : `${links.reason[link]} ${links.via[link].join(", ")}`),
    cell: (link) => html("td", { class: "reason" }, !isDirect(link) && whyNot(link)),
  },
  links.points.length > 0 && [
    textColumn("Cause", "cause", (link) => (hasArrow(link) ? nodes.name[inOrder(link)[0]] : null)),
    { fields: ["effect", "effect_error", "support", "basis"].map((field) => [field, ofLink(field)]) },
  ],
  links.q_value.length > 0 && {
    title: "q-value",
    fields: [
      ["q_value", ofLink("q_value")],
      ["unsure", isUnsure],
    ],
    order: ofLink("q_value"),
    cell: (link) => numberCell([unsureFlag(link), " ", qValue(links.q_value[link])]),
  },
  links.q_differs.length > 0 && numberColumn("q, segments differ", "q_differs", ofLink("q_differs"), qValue),
]);
const LINK_FIELDS = LINK_COLUMNS.flatMap(({ fields }) => fields);

// Links with their weights. `describe` gives the start of each one's first cell.
function linkListing(name, title, items, describe, atFirst) {
  const subject = {
    title,
    cell: (link) =>
      cell(
        describe(link),
        unsureFlag(link),
        !isDirect(link) && !run.is_diff && html("div", { class: "aside" }, "not direct: ", whyNot(link)),
      ),
  };
  const scale = scaleFor(items.map(estimateOf));
  const figures = run.is_diff
    ? [{ title: "Change", cell: (link) => cell(linkTo(link, key(links.kind[link]))) }, SIDE_COLUMNS]
    : [
        WEIGHT_COLUMN,
        links.std_error.length > 0 && intervalColumn(estimateOf),
        { title: "", cell: (link) => chartCell(intervalChart(estimateOf(link), links.kind[link], scale)) },
      ];
  return listing({ name, columns: [subject, figures], items, fields: LINK_FIELDS, atFirst });
}
