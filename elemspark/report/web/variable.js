// One variable, with all its neighbours.

function variableView({ name }) {
  const node = nodeNamed.get(name);
  if (node === undefined) return missing(`There is no column “${name}”.`);
  if (!isModelled(node))
    return {
      title: name,
      panel: html(
        "p",
        { id: "reason" },
        `This column is left out of the network, as it ${REASONS[nodes.status[node]]}.`,
      ),
    };
  const own = linksAt[node];
  const edges = own.filter((link) => !isLead(link));
  const lagged = (link) => [named(otherEnd(link, node)), lagOf(link)];
  const leads = (id, title, test) => {
    const shown = own.filter((link) => isLead(link) && test(link));
    return (
      shown.length > 0 &&
      section(id, `${title}: ${whole(shown.length)}`, linkListing("Variable", shown, lagged, 50))
    );
  };
  const neighbour = (link) => [
    spot(nodes.community[otherEnd(link, node)]),
    named(otherEnd(link, node)),
    hasArrow(link) && html("span", { class: "quiet whole" }, inOrder(link)[0] === node ? " (an effect)" : " (a cause)"),
  ];
  return {
    title: name,
    subtitle: facts(node),
    stage: degree[node] > 0 && egoStage(node),
    panel: [
      section(
        "neighbours",
        `${run.is_diff ? "Changed edges" : "Neighbours"}: ${whole(nodes.degree[node])}`,
        nodes.status[node] in REASONS &&
          html("p", { id: "reason" }, `This column ${REASONS[nodes.status[node]]}.`),
        edges.length < nodes.degree[node] &&
          note(`This page holds ${whole(edges.length)} of them, and the lake has them all.`),
        edges.length > 0 && [
          linkListing("Variable", edges, neighbour, 200),
          note(`Choose a ${run.is_diff ? "change" : "weight"} to open that edge.`),
        ],
        !nodes.degree[node] &&
          note(run.is_diff ? "None of its edges changed." : "It depends on no other column clearly enough."),
      ),
      leads("led-by", "Predicted by", (link) => links.first[link] !== node),
      leads("leading", "Predicts", (link) => links.second[link] !== node),
      leads("own-past", "Its own past", isLoop),
      loadingsOf(node),
      own.length > 0 && glossary(),
    ],
  };
}

function facts(node) {
  const community = nodes.community[node];
  const listed = run.communities[community];
  return [
    nodes.kind[node] === "numeric" ? "A number" : "A category",
    nodes.n_observed[node] != null && `, seen in ${counted(nodes.n_observed[node], "row")}`,
    listed && [", in ", html("a", { href: communityAddress(community) }, `community ${community + 1}`)],
    ". ",
    nodes.positive_level[node] != null && [
      "Its weights are signed by the level ",
      level(nodes.positive_level[node]),
      ". ",
    ],
    nodes.change[node] > 0 && `Its behaviour changed by ${d3.format(".3r")(nodes.change[node])} nats a step.`,
  ];
}

// Where the neighbours are few, there is room for the strongest of their own.
function secondRing(node, near) {
  const seen = new Set([node, ...near]);
  const each = near.length > 8 ? 0 : Math.min(Math.floor(24 / near.length), 6);
  return new Map(
    near.map((one) => {
      const own = nearest(one, Infinity)
        .filter((other) => !seen.has(other))
        .slice(0, each);
      for (const other of own) seen.add(other);
      return [one, own];
    }),
  );
}

function egoStage(node) {
  const all = nearest(node, Infinity);
  const near = all.slice(0, 48);
  const beyond = secondRing(node, near);
  const faint = [...beyond.values()].flat();
  const among = linksAmong([node, ...near, ...faint]);
  const isOwn = (link) => endsOf(link).includes(node);
  const isOutward = (link) => endsOf(link).some((end) => beyond.get(end)?.includes(otherEnd(link, end)));
  const between = among.filter((link) => endsOf(link).every((end) => beyond.has(end)));
  const caption = [
    near.length < all.length
      ? `The first ${near.length} of its ${whole(all.length)} neighbours; the list has them all.`
      : "The variable among all its neighbours.",
    among.length > near.length && " Faint lines and dots are the strongest of their other links.",
  ];
  const lines = [...among.filter(isOwn), ...among.filter(isOutward), ...between.slice(0, 60)].map(lineOf);
  return stage(
    {
      title: `${nodes.name[node]} and its neighbours`,
      layout: () => around(node, near, beyond),
      lines,
      centres: [node],
      faint,
    },
    caption,
  );
}
