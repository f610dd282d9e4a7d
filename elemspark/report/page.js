"use strict";
const byId = (id) => document.getElementById(id);
const { nodes, edges } = JSON.parse(byId("drawing").textContent);
const COLOURS = ["#4e79a7", "#f28e2b", "#59a14f", "#b07aa1", "#e15759", "#49a8a3", "#d9b324", "#9c755f", "#ff8fa3", "#5b5fc7", "#8fb339", "#2d4b62"];
const GRADES = 6;
const LABELS = 40;
const strongest = Math.max(0.001, ...edges.map((edge) => Math.abs(edge.weight)));
let focus = null;

// Plotly reads a few HTML tags in its labels, so names are escaped on their way in.
const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const touches = (edge) => edge.a === focus || edge.b === focus;
const otherEnd = (edge) => (edge.a === focus ? edge.b : edge.a);

// A trace has one colour and one width, so edges are grouped by sign, grade and emphasis.
function edgeTraces(shown) {
  const traces = new Map();
  for (const edge of shown) {
    const grade = Math.ceil((GRADES * Math.abs(edge.weight)) / strongest) / GRADES;
    const opacity = focus === null ? (edges.length > 500 ? 0.08 : 0.2) + 0.65 * grade : touches(edge) ? 0.95 : 0.05;
    const line = { color: edge.weight < 0 ? "#d1495b" : "#2f6db5", width: 0.3 + 4 * grade ** 1.5 };
    const key = `${line.color} ${grade} ${opacity}`;
    if (!traces.has(key)) traces.set(key, { mode: "lines", hoverinfo: "skip", x: [], y: [], line, opacity });
    for (const axis of "xy") traces.get(key)[axis].push(nodes[edge.a][axis], nodes[edge.b][axis], null);
  }
  return [...traces.values()];
}

function nodeTrace(shown) {
  const degree = nodes.map(() => 0);
  for (const edge of shown) degree[edge.a]++, degree[edge.b]++;
  const near = new Set(shown.filter(touches).flatMap((edge) => [edge.a, edge.b])).add(focus);
  const byDegree = [...nodes.keys()].sort((a, b) => degree[b] - degree[a]);
  const labelled = focus === null ? new Set(byDegree.slice(0, LABELS)) : near;
  return {
    mode: "markers+text",
    x: nodes.map((node) => node.x),
    y: nodes.map((node) => node.y),
    text: nodes.map((node, at) => (labelled.has(at) ? plain(node.name) : "")),
    textposition: "top center",
    textfont: { size: nodes.length > 100 ? 10 : 12, color: "#1d2733", shadow: "0 0 3px white, 0 0 3px white" },
    hovertext: nodes.map((node) => plain(node.name)),
    hoverinfo: "text",
    cliponaxis: false,
    marker: {
      size: degree.map((count) => (nodes.length > 100 ? 4 : 10) + Math.min(14, 2 * Math.sqrt(count))),
      color: nodes.map((node) => COLOURS[node.community] ?? "#9aa5b1"),
      opacity: degree.map((count, at) => ((focus === null ? count : near.has(at)) ? 1 : 0.15)),
      line: { color: "white", width: 1 },
    },
  };
}

function listNeighbours(shown) {
  const idle = byId("search").value ? "No such variable in the picture" : "Click a variable for its neighbours";
  byId("focus").textContent = focus === null ? idle : nodes[focus].name;
  byId("neighbours").replaceChildren();
  for (const edge of shown.filter(touches).sort((a, b) => Math.abs(b.weight) - Math.abs(a.weight))) {
    const row = byId("neighbours").insertRow();
    row.insertCell().textContent = nodes[otherEnd(edge)].name;
    const className = `number ${edge.weight < 0 ? "negative" : "positive"}`;
    Object.assign(row.insertCell(), { className, textContent: edge.weight.toFixed(3) });
    row.onclick = () => choose(otherEnd(edge));
  }
}

function draw() {
  const least = Number(byId("threshold").value);
  const shown = edges.filter((edge) => Math.abs(edge.weight) >= least);
  byId("threshold-value").textContent = least.toFixed(3);
  byId("shown").textContent = `${shown.length.toLocaleString("en")} edges shown`;
  listNeighbours(shown);
  const layout = {
    xaxis: { visible: false },
    yaxis: { visible: false },
    margin: { l: 30, r: 30, t: 16, b: 8 },
    showlegend: false,
    hovermode: "closest",
    dragmode: "pan",
    uirevision: "keep the zoom",
  };
  const config = { displayModeBar: false, scrollZoom: true, responsive: true };
  return Plotly.react("graph", [...edgeTraces(shown), nodeTrace(shown)], layout, config);
}

function choose(at) {
  focus = at === focus ? null : at;
  byId("search").value = focus === null ? "" : nodes[focus].name;
  draw();
}

byId("search").oninput = ({ target: { value } }) => {
  const folded = value.toLowerCase();
  const tests = [(name) => name === value, (name) => name.toLowerCase().startsWith(folded), (name) => name.toLowerCase().includes(folded)];
  const found = tests.map((test) => nodes.findIndex((node) => test(node.name))).find((at) => at >= 0);
  focus = value ? (found ?? null) : null;
  draw();
};
byId("threshold").max = strongest;
byId("threshold").oninput = draw;
// Redrawing inside Plotly's own click handler would fire the click again.
draw().then((graph) => graph.on("plotly_click", ({ points }) => setTimeout(choose, 0, points[0].pointIndex)));
