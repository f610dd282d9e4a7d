// The pages of `explain` and `changes`: charts over time, and the network with its broken part marked.

const contents = JSON.parse(byId("contents").textContent);
const times = contents.times;
const key = (kind, text) => html("span", { class: `key ${kind}` }, html("span", { class: "spot" }), text);

// As fine as is needed to tell the ticks apart.
function timeFormat() {
  if (!contents.dated) return d3.format(".12~r");
  const hours = (times.at(-1) - times[0]) / 3.6e9;
  const isBrief = (d3.median(d3.pairs(times, (first, second) => second - first)) ?? 0) < 6e7;
  const form = hours > 24 * 30 ? "%Y-%m-%d" : hours > 12 || !isBrief ? "%b %d %H:%M" : "%H:%M:%S";
  return (time) => d3.utcFormat(form)(new Date(time / 1000));
}

// The bins are evenly spaced, so a long gap in the times takes no room.
function timeline(chart, width, height) {
  const [left, bottom, format] = [52, height - 22, timeFormat()];
  const x = d3.scaleLinear([0, times.length], [left, width - 4]);
  const ticks = d3.range(0, 0.92 * times.length, Math.ceil((130 * times.length) / width));
  const [low, high] = d3.extent(chart.values.flat());
  const isWide = chart.log && low > 0 && high > 30 * low;
  const y = (isWide ? d3.scaleLog() : d3.scaleLinear()).domain([low ?? 0, high ?? 1]).range([bottom, 8]);
  const trace = d3
    .line()
    .defined((value) => value !== null)
    .x((_, at) => x(at + 0.5))
    .y(y.nice());
  const shade = (share, at) =>
    share > 0 &&
    svg("rect", {
      class: "alarm",
      x: x(at),
      width: x(1) - x(0),
      y: 8,
      height: bottom - 8,
      opacity: 0.04 + 0.16 * share,
      "shape-rendering": "crispEdges",
    });
  const axis = (draw, transform) =>
    d3
      .select(svg("g", { class: "axis", transform }))
      .call(draw)
      .node();
  const size = Math.max(Math.abs(low), Math.abs(high));
  return svg(
    "svg",
    { class: "timeline", height, role: "img", "aria-label": `${chart.title}. ${chart.caption}` },
    contents.shading.map(shade),
    axis(
      d3
        .axisBottom(x)
        .tickValues(ticks)
        .tickFormat((at) => format(times[at])),
      `translate(0,${bottom})`,
    ),
    axis(
      d3.axisLeft(y).ticks(4, size >= 1e5 ? "~s" : size < 1e-3 ? "~e" : undefined),
      `translate(${left},0)`,
    ),
    chart.values.map((values, at) => svg("path", { class: `trace line${at}`, d: trace(values) })).reverse(),
    chart.marks
      .map((time) => x(times.indexOf(time)))
      .map((at) => svg("line", { class: "mark", x1: at, x2: at, y1: 4, y2: bottom })),
  );
}

function fillCard(card, chart, height) {
  card.replaceChildren(html("h3", { class: "name" }, chart.title), note(chart.caption));
  const axis = html("span", { class: "quiet" }, `Along: ${contents.axis}${contents.dated ? ", in UTC" : ""}`);
  const keys = chart.labels.map((label, at) => key(`line${at}`, label));
  const timeOf = (time) =>
    contents.dated ? new Date(time / 1000).toISOString().replace("T", " ").slice(0, -1) : time;
  const save = csvButton("chart", () => [
    [contents.axis, ...chart.labels],
    ...times.map((time, at) => [timeOf(time), ...chart.values.map((values) => values[at])]),
  ]);
  if (times.length)
    card.append(
      timeline(chart, card.clientWidth - 28, height),
      html("div", { class: "legend" }, keys, axis),
      save,
    );
}

function web(width, height) {
  const nodes = contents.network.nodes.map((node) => ({ ...node }));
  const links = contents.network.links.map((link) => ({ ...link }));
  d3.forceSimulation(nodes)
    .force("link", d3.forceLink(links))
    .force("charge", d3.forceManyBody().strength(-120))
    .force("x", d3.forceX().strength(0.06))
    .force("y", d3.forceY().strength((0.06 * width) / height))
    .stop()
    .tick(300);
  const x = d3.scaleLinear(
    d3.extent(nodes, (node) => node.x),
    [40, width - 40],
  );
  const y = d3.scaleLinear(
    d3.extent(nodes, (node) => node.y),
    [24, height - 12],
  );
  const kind = ({ broken }) => (broken ? "broken" : "plain");
  const taken = [];
  // The broken ones come first, and a name that would cover another is left to its tooltip.
  function label(node) {
    const text = node.short;
    const half = 3.4 * text.length;
    const box = { x: Math.min(Math.max(x(node.x), half), width - half), y: y(node.y) - 10, half };
    if (
      taken.some((other) => Math.abs(other.x - box.x) < other.half + half && Math.abs(other.y - box.y) < 13)
    )
      return null;
    taken.push(box);
    return svg(
      "text",
      { class: `label${node.broken ? "" : " faint"}`, x: box.x, y: box.y, "text-anchor": "middle" },
      text,
    );
  }
  const line = (link) =>
    svg("line", {
      class: kind(link),
      x1: x(link.source.x),
      y1: y(link.source.y),
      x2: x(link.target.x),
      y2: y(link.target.y),
    });
  const dot = (node) =>
    svg(
      "circle",
      { class: `node ${kind(node)}`, cx: x(node.x), cy: y(node.y), r: node.broken ? 7 : 4 },
      svg("title", {}, node.name),
    );
  return svg(
    "svg",
    { class: "web", height, role: "img", "aria-label": "The network" },
    links.map(line),
    nodes.map(dot),
    nodes.map(label),
  );
}

function draw() {
  fillCard(byId("overview"), contents.overview, 200);
  const cards = contents.charts.map(() => html("section", { class: "card" }));
  byId("charts").replaceChildren(...cards);
  for (const [at, card] of cards.entries()) fillCard(card, contents.charts[at], 170);
  const [place, { nodes, links, n_hidden: hidden }] = [byId("network"), contents.network];
  place.replaceChildren(html("h3", {}, "The network"));
  place.append(
    nodes.length ? web(place.clientWidth - 28, 360) : note("It has no edges."),
    html("div", { class: "legend" }, key("broken", place.dataset.marked), key("plain", "as usual")),
    hidden ? note(`It leaves out ${counted(hidden, "variable")} further away.`) : "",
    csvButton("edges", () => [
      ["source", "target", "is_marked"],
      ...links.map(({ source, target, broken }) => [nodes[source].name, nodes[target].name, broken]),
    ]),
  );
}

byId("ranking")?.append(csvButton("ranking", () => contents.table));
draw();
addEventListener("resize", draw);
