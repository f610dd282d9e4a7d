// The run, as report/contents.py packed it. A node is a row of `nodes`, and a link, an edge or a lead, is one
// of `links`.

async function unpacked(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

const run = await unpacked(byId("contents").textContent);
const { nodes, links } = run;
const allNodes = d3.range(nodes.name.length);
const allLinks = d3.range(links.first.length);
const nodeNamed = new Map(nodes.name.map((name, node) => [name, node]));
const Z95 = 1.96;

// A diff's weights follow from its two sides, so the page does not store them.
if (run.is_diff) links.weight = allLinks.map((link) => links.weight_after[link] - links.weight_before[link]);

const isModelled = (node) => run.modelled.includes(nodes.status[node]);
const isLead = (link) => links.lag[link] > 0;
const isLoop = (link) => links.first[link] === links.second[link];
const isDirect = (link) => !links.reason[link];
const hasArrow = (link) => Boolean(links.points[link]);
const isDrawn = (link) => run.is_diff || !isLoop(link);
// A copy, a total or a category within another: one end fixes the other.
const isExact = (link) => !run.is_diff && (links.std_error[link] === 0 || sizeOf(link) > 0.9995);
const sizeOf = (link) => Math.abs(links.weight[link]);
const endsOf = (link) => [links.first[link], links.second[link]];
// The cause and then the effect, where there is an arrow.
const inOrder = (link) => (links.points[link] < 0 ? endsOf(link).reverse() : endsOf(link));
const otherEnd = (link, node) => links.first[link] + links.second[link] - node;

// Each node's links, direct and strongest first, how many of them are drawn, and the sum of their sizes.
const linksAt = allNodes.map(() => []);
const degree = new Uint32Array(allNodes.length);
const strength = new Float64Array(allNodes.length);
for (const link of allLinks) {
  for (const node of isLoop(link) ? [links.first[link]] : endsOf(link)) {
    linksAt[node].push(link);
    if (!isDrawn(link)) continue;
    degree[node]++;
    strength[node] += sizeOf(link);
  }
}
const shortName = (node) => nodes.short[node] ?? nodes.name[node];
const byDegree = allNodes.toSorted((a, b) => degree[b] - degree[a] || strength[b] - strength[a]);

// The link with this lag. A lead from the first to the second comes before one that runs back.
function linkBetween(first, second, lag) {
  const own = linksAt[first].filter((link) => otherEnd(link, first) === second && links.lag[link] === lag);
  return own.find((link) => links.first[link] === first) ?? own[0];
}

// A weight with its 95% interval, if it has an error. One with no sign is a size, and cannot fall below 0.
function estimate(weight, error, [least, most]) {
  return {
    weight,
    interval:
      error == null ? null : [Math.max(weight - Z95 * error, least), Math.min(weight + Z95 * error, most)],
  };
}
const rangeOf = (signed) => (run.is_diff ? [-2, 2] : [signed ? -1 : 0, 1]);

// A reshaped link was found by its form, so the interval of its size says nothing of that change.
function estimateOf(link) {
  const error = links.kind[link] === "reshaped" ? null : links.std_error[link];
  return estimate(links.weight[link], error, rangeOf(links.signed[link]));
}

// The address names the view and its subject, so a bookmark returns to it.
const address = (view, about = {}) => `#${new URLSearchParams({ view, ...about })}`;
const nodeAddress = (node) => address("variable", { name: nodes.name[node] });
const pairAddress = (first, second, lag) =>
  address("edge", { source: nodes.name[first], target: nodes.name[second], lag });
const linkAddress = (link) => pairAddress(...endsOf(link), links.lag[link]);
function visit(href) {
  location.hash = href;
}
