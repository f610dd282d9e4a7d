// The whole run, and one of its communities. A view gives its `title`, the `sentence` that answers its
// question, its `stage` if it has one, and its `panel`.

const membersOf = d3.group(byDegree, (node) => nodes.community[node]);
const communityAddress = (community) => address("community", { number: community + 1 });
const changedNodes = d3.sort(
  allNodes.filter((node) => nodes.change[node] > 0),
  (node) => -nodes.change[node],
);

function overview() {
  const isEmpty = !run.overview.links.length;
  return {
    sentence: run.is_diff ? diffSentence() : fitSentence(),
    stage: isEmpty ? nothingFound() : stageOf(run.overview, "The network", byDegree.filter(isModelled)),
    panel: [
      vanishedSection(vanished),
      run.is_diff ? [changes(), changedMost()] : strongestLists(),
      hubs(byDegree.filter((node) => degree[node])),
      communityList(),
      byId("fitted").content.cloneNode(true),
      unlinked(),
      leftOut(),
      !isEmpty && glossary(),
    ],
  };
}

// The first of these links, which are ranked. A copy says nothing new, so it is passed over.
function strongestSentence(some, where = "") {
  const link = some.find((one) => !isExact(one)) ?? some[0];
  if (link === undefined) return false;
  const opening = link === some[0] ? "The" : "Apart from columns that fix each other, the";
  const kind = `${isDirect(link) && links.reason.length ? "direct " : ""}${nounOf(link)}${where}`;
  const ends = typeof claim(link) === "string" && [" joins ", joined(endsOf(link).map(named))];
  return [
    `${opening} strongest ${kind}`,
    ends ? [ends, ": "] : " says that ",
    claim(link),
    isUnsure(link) && ", but it is unsure",
    ". ",
  ];
}

const hubSentence = (hub) =>
  degree[hub] > 1 && ["The best connected variable is ", named(hub), `, with ${tallyOf(linksAt[hub])}.`];

function fitSentence() {
  const edges = allLinks.filter((link) => !isLead(link));
  const leads = allLinks.filter((link) => isLead(link) && isDrawn(link));
  return [
    strongestSentence(edges) || "No two columns go together clearly enough for an edge. ",
    vanishedSentence(vanished) || strongestSentence(leads) || hubSentence(byDegree[0]),
  ];
}

function diffSentence() {
  const [link] = allLinks;
  const [node] = run.notices.some(({ code }) => code === "changed_most") ? changedNodes : [];
  return [
    link === undefined
      ? "No edge changed by more than chance would give. "
      : [
          "The largest change is in the ",
          linkPhrase(link),
          `, which ${claim(link)}`,
          isUnsure(link) && ", but it is unsure",
          ". ",
        ],
    node === undefined
      ? hubSentence(byDegree[0])
      : [
          "The column whose own behaviour changed most is ",
          named(node),
          ", so look for a cause there first.",
        ],
  ];
}

function nothingFound() {
  const [title, text] = run.is_diff
    ? ["No edge changed", "A change of means or of units is not counted."]
    : ["No edges were found", "The columns may be independent, or the rows may be too few to show an edge."];
  const advice = [
    "More rows or a higher ",
    html("code", { class: "whole" }, "--fdr"),
    " would let weaker ones through.",
  ];
  return html("div", { id: "nothing" }, html("h2", {}, title), html("p", {}, text), html("p", {}, advice));
}

function strongestLists() {
  function list(id, title, test, text) {
    const shown = allLinks.filter(test);
    const rows = () => linkListing(id, "Between", shown, bothEnds, run.n_listed);
    return shown.length > 0 && section(id, `${title}: ${whole(shown.length)}`, text && note(text), rows());
  }
  return [
    list(
      "strongest",
      links.reason.length ? "Edges, direct and strongest first" : "Edges, strongest first",
      (link) => !isLead(link),
    ),
    list(
      "leads",
      "What moves first",
      (link) => isLead(link) && isDrawn(link),
      "A lead predicts a column beyond its own past. It need not be a cause.",
    ),
    list(
      "arrows",
      "What acts on what",
      hasArrow,
      "An arrow assumes that no hidden cause acts on both its ends.",
    ),
  ];
}

function changes() {
  const byKind = d3.group(allLinks, (link) => links.kind[link]);
  const moves = (link) => `${decimals(links.weight_before[link])} → ${decimals(links.weight_after[link])}`;
  const columns = [
    { cell: (link) => cell(bothEnds(link), unsureFlag(link)) },
    { cell: (link) => numberCell(linkTo(link, moves(link))) },
  ];
  return Object.keys(KINDS)
    .filter((kind) => byKind.has(kind))
    .map((kind) =>
      section(
        kind,
        key(kind, `${kind[0].toUpperCase()}${kind.slice(1)}: ${whole(byKind.get(kind).length)}`),
        listing({ name: kind, columns, items: byKind.get(kind), fields: LINK_FIELDS, atFirst: run.n_listed }),
      ),
    );
}

function changedMost() {
  const columns = [
    nodeColumn(""),
    numberColumn("", "change", (node) => nodes.change[node], d3.format(".3r")),
  ];
  return (
    changedNodes.length > 0 &&
    section(
      "changed",
      "Whose behaviour changed most",
      note(
        "How much worse the earlier rows predict each column than the later rows do, in nats a row. Below 0.05 is slight.",
      ),
      listing({ name: "behaviour", columns, items: changedNodes, atFirst: 5 }),
    )
  );
}

function communityList() {
  const someMembers = (community) => {
    const members = membersOf.get(community);
    return members.slice(0, 4).map(shortName).join(", ") + (members.length > 4 ? ", …" : "");
  };
  const members = {
    title: "Members",
    fields: [
      ["community", (community) => community + 1],
      [
        "members",
        (community) =>
          membersOf
            .get(community)
            .map((node) => nodes.name[node])
            .join(", "),
      ],
    ],
    cell: (community) =>
      cell(spot(community), html("a", { href: communityAddress(community) }, someMembers(community))),
  };
  const columns = [
    members,
    numberColumn("Size", "size", (community) => membersOf.get(community).length, whole),
  ];
  const rest =
    run.n_communities > run.communities.length && ` These are the largest ${run.communities.length}.`;
  return (
    run.n_communities > 0 &&
    section(
      "communities",
      `Communities: ${whole(run.n_communities)}`,
      note("Groups of variables that are tied more to each other than to the rest.", rest),
      listing({ name: "communities", columns, items: d3.range(run.communities.length), atFirst: 8 }),
    )
  );
}

function hubs(
  items,
  title = run.is_diff ? "Variables with the most changes" : "Best connected",
  atFirst = run.n_listed,
) {
  const count = (test) => (node) => d3.sum(linksAt[node], (link) => isDrawn(link) && test(link));
  const columns = [
    nodeColumn("Variable", (node) => [spot(nodes.community[node]), named(node)]),
    numberColumn(
      "Edges",
      "edges",
      count((link) => !isLead(link)),
      whole,
    ),
    run.step && numberColumn("Leads", "leads", count(isLead), whole),
    numberColumn(
      run.is_diff ? "Total change" : "Total weight",
      "total",
      (node) => strength[node],
      d3.format(".2f"),
    ),
  ];
  return items.length > 0 && section("hubs", title, listing({ name: "variables", columns, items, atFirst }));
}

function unlinked() {
  const alone = allNodes.filter((node) => isModelled(node) && !degree[node] && !nodes.degree[node]);
  return (
    alone.length > 0 &&
    !run.is_diff &&
    section(
      "unlinked",
      `Variables with no neighbour: ${whole(alone.length)}`,
      listing({ name: "unconnected", columns: [nodeColumn("")], items: alone, atFirst: 4 }),
    )
  );
}

// Those that the settings excluded are no news, and come last.
function leftOut() {
  const items = d3.sort(
    allNodes.filter((node) => !isModelled(node)),
    (node) => nodes.status[node] === "excluded",
  );
  const columns = [nodeColumn(""), textColumn("", "reason", (node) => REASONS[nodes.status[node]])];
  return section(
    "left-out",
    `Columns left out: ${whole(items.length)}`,
    items.length ? listing({ name: "left-out", columns, items }) : note("Every column is in the network."),
  );
}

function communityView({ number }) {
  const chosen = run.communities[number - 1];
  if (!chosen) return missing(`This run has no community ${number}.`);
  const [title, members] = [`Community ${number}`, membersOf.get(number - 1)];
  return {
    title: [spot(number - 1), title],
    sentence: [
      `These ${whole(members.length)} variables, around `,
      named(members[0]),
      ", are tied more to each other than to the rest. ",
      strongestSentence(linksAmong(members), " among them"),
    ],
    stage: stageOf(chosen, title, members),
    panel: hubs(members, `Members: ${whole(members.length)}`, 30),
  };
}

const missing = (text) => ({
  title: "Not in this run",
  sentence: [
    text,
    " Search for a variable, or go to the ",
    html("a", { href: address("overview") }, "overview"),
    ".",
  ],
});
