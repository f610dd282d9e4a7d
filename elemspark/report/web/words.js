// What a link, a status or a number means, in plain words.

const KINDS = run.is_diff
  ? {
      appeared: "appeared",
      vanished: "vanished",
      stronger: "stronger",
      weaker: "weaker",
      reversed: "reversed",
      reshaped: "reshaped",
    }
  : { positive: "rise together", negative: "one rises, one falls", unsigned: "no single direction" };

const REASONS = {
  duplicate: "is a copy of another column, and is joined only to that",
  collinear: "is a function of other columns, and is joined only to those",
  constant: "has only one value",
  empty: "has no values",
  rare: "varies only by levels that were seen once",
  identifier: "looks like an identifier",
  too_many_levels: "has too many levels",
  date: "holds dates or times",
  nested: "holds lists, maps or records",
  unsupported: "has a type that is neither a number nor a category",
  time: "orders the rows in time",
  entity: "tells which rows belong together",
  one_hot: "is one level of a category, which stands in its place",
  adjusted: "is accounted for in every test",
  segment: "divides the rows into segments",
  weight: "holds the rows' weights",
  explained: "is fixed by the covariates, its segment or entity, the clock or its own past",
  sporadic: "is never seen in enough steps in a row",
  excluded: "was excluded by the settings",
  one_sided: "does not vary both before and after",
};

const named = (node) => html("a", { href: nodeAddress(node), class: "name" }, nodes.name[node]);
const level = (text) => html("q", {}, text);
const steps = (lag) => counted(lag, "step");
const intervalText = ({ interval }) => (interval ? interval.map(decimals).join(" to ") : "");
const linkTitle = (first, second, lag) =>
  `${nodes.name[first]} ${lag ? "→" : "and"} ${nodes.name[second]}${lag ? `, ${steps(lag)} later` : ""}`;

// One end of a link that has a sign, as it goes up or down.
function moved(node, up) {
  const positive = nodes.positive_level[node];
  if (positive != null) return [named(node), up ? " being " : " not being ", level(positive)];
  return [
    nodes.kind[node] === "numeric"
      ? up
        ? "higher "
        : "lower "
      : up
        ? "a later level of "
        : "an earlier level of ",
    named(node),
  ];
}

function sentence(link) {
  if (run.is_diff) return changeSentence(link);
  const [first, second] = endsOf(link);
  const [cause, effect] = links.signed[link]
    ? [moved(first, true), moved(second, links.weight[link] > 0)]
    : [named(first), named(second)];
  const size = sizeOf(link) < 0.1 ? "weak" : sizeOf(link) < 0.3 ? "moderate" : "strong";
  if (isLead(link)) {
    const beyond = isLoop(link) ? "its leads" : "its own past and its other leads";
    return [
      "In this series, ",
      cause,
      " predicts ",
      effect,
      ` ${steps(links.lag[link])} later, beyond ${beyond}. The lead is ${size}, and need not be a cause.`,
    ];
  }
  const held = `With the other columns ${run.step ? "and the past " : ""}held fixed, `;
  if (links.signed[link]) return [held, cause, " goes with ", effect, `. The dependence is ${size}.`];
  return [
    held,
    cause,
    " and ",
    effect,
    ` still depend on each other, in no single direction. The dependence is ${size}.`,
  ];
}

// What explains a link that is not direct. A name that is no column's is a hidden factor's.
function viaOf(link) {
  const isOwn = (name) => isLead(link) && name === nodes.name[links.first[link]];
  return links.via[link].map((name, at) => [
    at > 0 && ", ",
    nodeNamed.has(name) ? named(nodeNamed.get(name)) : name,
    isOwn(name) && " at the same step",
  ]);
}
const whyNot = (link) => [`${links.reason[link]} `, viaOf(link)];

const BASES = {
  collider: "another cause meets it there, and the two are independent until their effect is held fixed",
  meek: "the opposite would contradict the other arrows",
  time: "it moves first",
  known: "you said so",
};

function arrowSentence(link) {
  const [cause, effect] = inOrder(link);
  const [from, to] = [cause, effect].map((node) => nodes.positive_level[node]);
  const [size, margin] = [links.effect[link], Z95 * links.effect_error[link]].map(d3.format(".3~r"));
  return [
    named(cause),
    " acts on ",
    named(effect),
    `, since ${BASES[links.basis[link]]}. `,
    links.effect[link] != null && [
      from == null ? ["One more unit of ", named(cause)] : [named(cause), " being ", level(from)],
      to == null ? [" changes ", named(effect)] : [" changes the chance of ", level(to)],
      ` by ${size} ± ${margin}, with its other causes held fixed. `,
    ],
    `The support is ${d3.format(".0%")(links.support[link])}. A hidden cause of both would make this wrong.`,
  ];
}

function changeSentence(link) {
  const [first, second] = endsOf(link).map(named);
  const subject = isLead(link)
    ? ["The lead from ", first, " to ", second, `, ${steps(links.lag[link])} later,`]
    : ["The dependence between ", first, " and ", second];
  const verbs = {
    stronger: "grew stronger",
    weaker: "grew weaker",
    reversed: "reversed its direction",
    reshaped: "changed its form, at about the same size",
  };
  const [before, after] = [links.weight_before[link], links.weight_after[link]].map(decimals);
  return [
    subject,
    ` ${verbs[links.kind[link]] ?? links.kind[link]}. Its weight was ${before} before, and is ${after} after.`,
  ];
}

function glossary() {
  const terms = {
    Weight:
      "How strongly two columns depend on each other once the rest are held fixed, from −1 to 1. Between numbers it is the partial " +
      "correlation. Where there is no single direction, as among many levels, it is only a size.",
    ...(run.is_diff && {
      Change:
        "The weight after less the weight before. A link appeared or vanished where the weight on one side cannot be told from 0. It is reshaped where it keeps its size, but its levels have other partners or its slope has moved.",
    }),
    ...(links.reason.length > 0 && {
      "Not direct":
        "The two depend on each other once the rest are held fixed, but only because both act on a third column, or as a remainder of stronger links.",
    }),
    ...(run.has_directions && {
      Arrow:
        "One column acts on the other. Its support is the share of resamples that agree. A direct link with no arrow may run either way.",
    }),
    Interval: "The values that the rows cannot rule out, at 95% confidence.",
    "q-value": `The share of false ${run.is_diff ? "alarms" : "links"} to expect among all those that are at least as sure as this one. Smaller is surer, not stronger.`,
    ...(run.step && {
      Lead: `One column predicts another some steps later, and that is its lag. A step is ${run.step}.`,
    }),
  };
  return section(
    "glossary",
    "What the numbers mean",
    html(
      "dl",
      {},
      Object.entries(terms).map(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]),
    ),
  );
}
