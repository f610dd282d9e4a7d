// One variable, with all its neighbours.

function variableView({ name }) {
  const node = nodeNamed.get(name);
  const gone = vanished.filter(({ source, target }) => source === name || target === name);
  if (node === undefined && !gone.length) return missing(`There is no column “${name}”.`);
  if (node === undefined || !isModelled(node)) {
    const why = node === undefined ? "is not in this run's table" : REASONS[nodes.status[node]];
    return {
      title: name,
      sentence: [`This column is left out of the network, as it ${why}. `, vanishedSentence(gone)],
      panel: vanishedSection(gone),
    };
  }
  const own = linksAt[node];
  const edges = own.filter((link) => !isLead(link));
  function neighbour(link) {
    const other = otherEnd(link, node);
    const role = inOrder(link)[0] === node ? " (an effect)" : " (a cause)";
    return [
      spot(nodes.community[other]),
      named(other),
      delayOf(links.lag[link]),
      hasArrow(link) && html("span", { class: "quiet whole" }, role),
      other !== node && noticeFlags(other),
    ];
  }
  function leads(id, title, test) {
    const shown = own.filter((link) => isLead(link) && test(link));
    const rows = () => linkListing(id, "Variable", shown, neighbour, 50);
    return shown.length > 0 && section(id, `${title}: ${whole(shown.length)}`, rows());
  }
  return {
    title: name,
    sentence: variableSentence(node, gone),
    subtitle: facts(node),
    stage: degree[node] > 0 && egoStage(node),
    panel: [
      noticeSection([node]),
      section(
        "neighbours",
        `${run.is_diff ? "Changed edges" : "Edges"}: ${whole(nodes.degree[node])}`,
        edges.length < nodes.degree[node] &&
          note(`This page holds ${whole(edges.length)} of them, and the lake has them all.`),
        edges.length > 0 && [
          note(`Choose a ${run.is_diff ? "change" : "weight"} to open that edge.`),
          linkListing("neighbours", "With", edges, neighbour, 200),
        ],
      ),
      vanishedSection(gone),
      leads("led-by", "Leads to it", (link) => links.first[link] !== node),
      leads("leading", "Leads from it", (link) => links.second[link] !== node),
      leads("own-past", "Leads from its own past", isLoop),
      loadingsOf(node),
      own.length > 0 && glossary(),
    ],
  };
}

// What it is tied to most, which way and how surely; and then the next thing worth knowing.
function variableSentence(node, gone) {
  const [name, drawn] = [nodes.name[node], linksAt[node].filter(isDrawn)];
  if (run.is_diff) {
    if (!drawn.length) return `No edge of ${name} changed by more than chance would give.`;
    const largest = ["The largest change at ", name, " is in the ", linkPhrase(drawn[0])];
    return [largest, `, which ${claim(drawn[0])}. `, verdict(drawn[0])];
  }
  const partners = (some) => joined(some.slice(0, 4).map((link) => named(otherEnd(link, node))));
  const [exact, telling] = [true, false].map((is) => drawn.filter((link) => isExact(link) === is));
  if (!telling.length) {
    const why = REASONS[nodes.status[node]] ?? "fixes another column or is fixed by it";
    const more = exact.length > 4 && ", among others";
    const text = exact.length
      ? [` ${why}: `, partners(exact), more]
      : " goes with no other column clearly enough for an edge";
    return [name, text, ". ", vanishedSentence(gone)];
  }
  const [link] = telling;
  const isOther = (one) => otherEnd(one, node) !== otherEnd(link, node) && isDirect(one);
  const next = telling.find((one) => isOther(one) && isLead(one) !== isLead(link)) ?? telling.find(isOther);
  const tie = (one) => [named(otherEnd(one, node)), ": ", claim(one, node), ` (${sizeAndSureness(one)}). `];
  return [
    exact.length > 0 && ["Apart from its exact tie to ", partners(exact), ", "],
    `${name} is tied most to `,
    tie(link),
    vanishedSentence(gone) || (next !== undefined && ["It is also tied to ", tie(next)]),
  ];
}

// The notices about these variables, in full.
function noticeSection(some) {
  const texts = [...new Set(some.flatMap(noticesOn))].map(({ text }) =>
    html("p", {}, text.replaceAll("`", "")),
  );
  return texts.length > 0 && html("section", { id: "cautions" }, texts);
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
      "A positive weight goes with ",
      level(nodes.positive_level[node]),
      ". ",
    ],
    nodes.change[node] > 0 && `Its behaviour changed by ${d3.format(".3r")(nodes.change[node])} nats a row.`,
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
      ? `The first ${near.length} of its ${whole(all.length)} neighbours. The lists have all its ${tallyOf(linksAt[node])}.`
      : `Its ${tallyOf(linksAt[node])}.`,
    !among.every(isOwn) && ` Faint lines are the strongest other ${BOTH} of its neighbours.`,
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
