// The page's vocabulary. The code's word for an edge or a lead is "link", which the page never shows.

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

// What a list says of a variable that a notice is about.
const CAUTIONS = {
  duplicate: "a copy of another column",
  collinear: "a function of other columns",
  pooled_levels: "its rarest levels are pooled",
  single_levels: "levels seen once are left out",
  nearly_constant: "a few rows carry its variation",
  numbers_as_categories: "read as categories",
  search_capped: "its edges may be incomplete",
  hub_as_factor: "its weaker edges may be wrong",
  missing_together: "missing along with others",
  changed_most: "its own behaviour changed",
};

const named = (node) => html("a", { href: nodeAddress(node), class: "name" }, nodes.name[node]);
const nameOrLink = (name) => (nodeNamed.has(name) ? named(nodeNamed.get(name)) : name);
const level = (text) => html("q", {}, text);
const later = (lag) => `${run.lags[lag][0]} later`;
const nounOf = (link) => (isLead(link) ? "lead" : "edge");
const intervalText = ({ interval }) => (interval ? interval.map(decimals).join(" to ") : "");
const pairTitle = (source, target, lag) =>
  lag ? `${source} → ${target}, ${later(lag)}` : `${source} and ${target}`;
const linkTitle = (first, second, lag) => pairTitle(nodes.name[first], nodes.name[second], lag);

// Every count on the page is put in these words, so that any two can be compared.
function tally(nEdges, nLeads) {
  const kind = run.is_diff ? "changed " : "";
  return present([
    (nEdges > 0 || !nLeads) && counted(nEdges, `${kind}edge`),
    nLeads > 0 && counted(nLeads, `${kind}lead`),
  ]).join(" and ");
}
function tallyOf(some) {
  const nLeads = d3.sum(some, (link) => isDrawn(link) && isLead(link));
  return tally(d3.sum(some, isDrawn) - nLeads, nLeads);
}
const BOTH = run.step ? "edges and leads" : "edges";

const noticesOn = (node) => run.notices.filter(({ columns }) => columns.includes(nodes.name[node]));
const isConfirmed = !run.notices.some(({ code }) => code === "unconfirmed");

// A link is unsure where over one in a hundred like it is false, or its weight is within three errors of 0.
const UNSURE_Q = 0.01;
const isVague = (link) => links.kind[link] !== "reshaped" && sizeOf(link) < 3 * links.std_error[link];
const isUnsure = (link) => links.q_value[link] > UNSURE_Q || isVague(link);

function sureness(link) {
  if (links.q_value[link] == null) return "untested";
  if (links.q_value[link] > UNSURE_Q) return "unsure, as it could be chance";
  if (isVague(link)) return "unsure, as the rows leave its size open";
  const how = links.q_value[link] < 1e-4 ? "very sure" : "fairly sure";
  return isConfirmed ? how : `${how} if the rows are independent`;
}

const strengthWord = (link) => (sizeOf(link) < 0.1 ? "weak" : sizeOf(link) < 0.3 ? "moderate" : "strong");

// What explains a link that is not direct. A name that is no column's is a hidden factor's.
function viaOf(link) {
  const isOwn = (name) => isLead(link) && name === nodes.name[links.first[link]];
  return joined(links.via[link].map((name) => [nameOrLink(name), isOwn(name) && " at the same time"]));
}
const whyNot = (link) => [`${links.reason[link]} `, viaOf(link)];

function glossary() {
  const terms = {
    Edge: "Two columns that still go together when all the others are held fixed.",
    ...(run.step && {
      Lead: `One column predicts another some time later, beyond what its own past does. One step is ${run.lags[1][0]}.`,
    }),
    Weight:
      "How strongly the two go together, from −1 to 1. Below 0.1 is weak, and above 0.3 is strong. Between numbers it is the " +
      "partial correlation. Where there is no single direction, as among many levels, it is only a size.",
    ...(run.is_diff && {
      Change:
        "The weight after less the weight before. An edge appeared or vanished where the weight on one side cannot be told " +
        "from 0. It is reshaped where it keeps its size, but its levels have other partners or its slope has moved.",
    }),
    ...(links.reason.length > 0 && {
      "Not direct":
        "The two go together only because both act on a third column, or as a remainder of stronger edges.",
    }),
    ...(run.has_directions && {
      Arrow:
        "One column acts on the other. Its support is the share of resamples that agree. A direct edge with no arrow may run either way.",
    }),
    Interval: "The weights that the rows cannot rule out, at 95% confidence.",
    "q-value": `The share of false ${run.is_diff ? "changes" : "edges"} to expect among all those that are at least as sure as this one. Smaller is surer, not stronger.`,
    Unsure: `The q-value is above ${UNSURE_Q}, or the weight is within three standard errors of 0. Other rows may not show it.`,
  };
  const entries = Object.entries(terms).map(([term, text]) => [html("dt", {}, term), html("dd", {}, text)]);
  return section("glossary", "What the words mean", html("dl", {}, entries));
}
