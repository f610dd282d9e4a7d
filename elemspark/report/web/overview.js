// The whole run, and one of its communities. A view gives its `title`, its `stage` if it has one, and its
// `panel`.

const membersOf = d3.group(byDegree, (node) => nodes.community[node]);
const communityAddress = (community) => address("community", { number: community + 1 });

function overview() {
  const isEmpty = !run.overview.links.length;
  const strongest = (id, title, shown, ...text) =>
    shown.length > 0 && section(id, title, text, linkListing("Between", shown, bothEnds, 6));
  const leads = allLinks.filter((link) => isLead(link) && isDrawn(link));
  const arrows = allLinks.filter(hasArrow);
  return {
    stage: isEmpty ? nothingFound() : stageOf(run.overview, "The network"),
    panel: [
      byId("fitted").content.cloneNode(true),
      run.is_diff
        ? [changedMost(), changes()]
        : [
            strongest(
              "leads",
              `What moves first: ${whole(leads.length)}`,
              leads,
              note("A lead predicts a column beyond its own past. It need not be a cause."),
            ),
            strongest(
              "arrows",
              `What acts on what: ${whole(arrows.length)}`,
              arrows,
              note("An arrow assumes that no hidden cause acts on both its ends."),
            ),
            communityList(),
          ],
      hubs(byDegree),
      !run.is_diff &&
        strongest(
          "strongest",
          links.reason.length ? "Strongest edges, the direct ones first" : "Strongest edges",
          allLinks.filter((link) => !isLead(link)),
        ),
      unlinked(),
      leftOut(),
      !isEmpty && glossary(),
    ],
  };
}

function nothingFound() {
  const [title, text] = run.is_diff
    ? [
        "No dependence changed",
        "No pair of columns differs between the two sides by more than chance would give. A change of means or of units is not counted.",
      ]
    : [
        "No edges were found",
        "No pair of columns depends on each other clearly enough. They may be independent, or the rows may be too few to show it.",
      ];
  return html(
    "div",
    { id: "nothing" },
    html("h2", {}, title),
    html("p", {}, text),
    html(
      "p",
      {},
      "More rows or a higher ",
      html("code", { class: "whole" }, "--fdr"),
      " would let weaker ones through.",
    ),
  );
}

function changes() {
  const byKind = d3.group(allLinks, (link) => links.kind[link]);
  const kinds = Object.keys(KINDS).filter((kind, at) => byKind.has(kind) || at < 4);
  const cells = (link) => [
    cell(bothEnds(link)),
    numberCell(
      linkTo(link, `${decimals(links.weight_before[link])} → ${decimals(links.weight_after[link])}`),
    ),
  ];
  return (
    allLinks.length > 0 &&
    kinds.map((kind) => {
      const own = byKind.get(kind) ?? [];
      return section(
        kind,
        key(kind, `${KINDS[kind][0].toUpperCase()}${KINDS[kind].slice(1)}: ${whole(own.length)}`),
        listing([], own, cells, 6),
      );
    })
  );
}

function changedMost() {
  const changed = d3.sort(
    allNodes.filter((node) => nodes.change[node] > 0),
    (node) => -nodes.change[node],
  );
  return (
    changed.length > 0 &&
    section(
      "changed",
      "Whose behaviour changed most",
      note("How much worse the earlier period predicts each column than the later one does, in nats a step."),
      listing(
        [],
        changed,
        (node) => [cell(named(node)), numberCell(d3.format(".3r")(nodes.change[node]))],
        5,
      ),
    )
  );
}

function communityList() {
  const cells = (community) => {
    const members = membersOf.get(community);
    const names =
      members
        .slice(0, 4)
        .map((node) => shortened(nodes.name[node], 24))
        .join(", ") + (members.length > 4 ? ", …" : "");
    return [
      cell(spot(community), html("a", { href: communityAddress(community) }, names)),
      numberCell(whole(members.length)),
    ];
  };
  const rest =
    run.n_communities > run.communities.length ? ` These are the largest ${run.communities.length}.` : "";
  return (
    run.n_communities > 0 &&
    section(
      "communities",
      `Communities: ${whole(run.n_communities)}`,
      note(`Groups with more links inside than out, by their best linked members.${rest}`),
      listing(["Members", "Size"], d3.range(run.communities.length), cells, 8),
    )
  );
}

function hubs(members, title = run.is_diff ? "Variables with the most changes" : "Hubs", atFirst = 6) {
  const linked = members.filter((node) => degree[node]);
  const cells = (node) => [
    cell(spot(nodes.community[node]), named(node)),
    numberCell(whole(degree[node])),
    numberCell(strength[node].toFixed(2)),
  ];
  return (
    linked.length > 0 &&
    section(
      "hubs",
      title,
      listing(["Variable", run.is_diff ? "Changes" : "Links", "Sum of sizes"], linked, cells, atFirst),
    )
  );
}

function unlinked() {
  const alone = allNodes.filter((node) => isModelled(node) && !degree[node] && !nodes.degree[node]);
  return (
    alone.length > 0 &&
    !run.is_diff &&
    section(
      "unlinked",
      `Variables with no neighbour: ${whole(alone.length)}`,
      listing([], alone, (node) => cell(named(node)), 4),
    )
  );
}

// Those that the settings excluded are no news, and come last.
function leftOut() {
  const left = d3.sort(
    allNodes.filter((node) => !isModelled(node)),
    (node) => nodes.status[node] === "excluded",
  );
  const cells = (node) => [cell(named(node)), cell(REASONS[nodes.status[node]])];
  return section(
    "left-out",
    `Columns left out: ${whole(left.length)}`,
    left.length ? listing([], left, cells) : note("Every column is in the network."),
  );
}

function communityView({ number }) {
  const chosen = run.communities[number - 1];
  if (!chosen) return missing(`This run has no community ${number}.`);
  const title = `Community ${number}`;
  return {
    title: [spot(number - 1), title],
    stage: stageOf(chosen, title),
    panel: hubs(membersOf.get(number - 1), `Members: ${whole(chosen.n_nodes)}`, 30),
  };
}

const missing = (text) => ({
  title: "Not in this run",
  panel: note(
    text,
    " Search for a variable, or go to the ",
    html("a", { href: address("overview") }, "overview"),
    ".",
  ),
});
