// A picture with its buttons, its slider, its legend, and a line that says what it leaves out.

function swatch(kind, isArrow) {
  const stroke = svg("path", {
    class: "stroke",
    d: `M0,5 H${isArrow ? 16 : 24}`,
    "stroke-width": kind === "vanished" ? 1.5 : 3,
  });
  return svg(
    "svg",
    { width: 24, height: 10, "aria-hidden": true },
    svg(
      "g",
      { class: `link ${kind}` },
      stroke,
      isArrow && svg("path", { class: "head", d: "M24,5 L15,0 V10 Z" }),
    ),
  );
}
const key = (kind, text = KINDS[kind], isArrow = false) =>
  html("span", { class: "key" }, swatch(kind, isArrow), text);

function legendOf(lines) {
  const kinds = Object.keys(KINDS).filter((kind) => lines.some((line) => line.kind === kind));
  return html(
    "div",
    { class: "legend" },
    kinds.map((kind) => key(kind)),
    lines.some((line) => line.lag) && key("unsigned", "a lead, with its lag in steps", true),
    lines.some((line) => line.points && !line.lag) && key("unsigned", "a straight arrow: acts on", true),
    lines.some((line) => line.isIndirect) && key("unsigned indirect", "not direct"),
  );
}

// The slider belongs to the picture, and starts at 0 in each. `caption` says what was chosen to be drawn.
function stage(about, caption) {
  const picture = new Picture(about);
  const legend = legendOf(about.lines);
  const most = Math.ceil(100 * (d3.max(about.lines, (line) => line.size) ?? 0)) / 100;
  const slider = html("input", {
    id: "least",
    type: "range",
    min: 0,
    max: most,
    step: 0.01,
    value: 0,
    autocomplete: "off",
    oninput: () => filter(),
  });
  const hiding = html("p", { id: "hiding", role: "status" });
  const sorts = {
    "Edges and leads": () => true,
    "Edges only": (line) => !line.lag,
    "Leads only": (line) => line.lag > 0,
  };
  const onlyDirect = html("input", { id: "only-direct", type: "checkbox", autocomplete: "off", onchange: () => filter() });
  const sort = html(
    "select",
    { id: "sort", "aria-label": "Which links to draw", onchange: () => filter() },
    Object.keys(sorts).map((text) => html("option", {}, text)),
  );
  function filter() {
    const least = slider.valueAsNumber;
    const count = picture.hide(
      (line) => line.size < least || !sorts[sort.value](line) || (onlyDirect.checked && line.isIndirect),
    );
    const rule = present([
      least > 0 && `weights from ${least.toFixed(2)}`,
      sort.selectedIndex > 0 && sort.value.toLowerCase(),
      onlyDirect.checked && "direct links",
    ]).join(", ");
    const undo = button("Show them", () => {
      showAll();
      slider.focus();
    });
    hiding.replaceChildren(
      ...(count
        ? [
            `Showing ${rule}: this hides ${counted(count, "link")} in the picture, and none in the lists. `,
            undo,
          ]
        : []),
    );
  }
  function showAll() {
    slider.value = sort.selectedIndex = 0;
    onlyDirect.checked = false;
    filter();
  }
  const tools = html(
    "div",
    { class: "tools" },
    button("+", () => picture.zoomBy(1.6), "Zoom in"),
    button("−", () => picture.zoomBy(1 / 1.6), "Zoom out"),
    button("Reset", () => {
      picture.reset();
      showAll();
    }),
    button("Save image", () => downloadPicture(picture, legend)),
    new Set(about.lines.map((line) => line.lag > 0)).size > 1 && sort,
    about.lines.some((line) => line.isIndirect) && html("label", {}, onlyDirect, "Direct links only"),
    about.lines.length > 1 && html("label", {}, "Hide weak links", slider),
  );
  return html(
    "figure",
    {},
    tools,
    hiding,
    picture.element,
    html("figcaption", {}, legend, html("p", { id: "caption" }, caption)),
  );
}

// The stage of one of the pictures that report/pictures.py chose. Its layout is kept, so that it looks the
// same on coming back.
const layoutOf = (chosen) => (aspect) => (chosen.places ??= byForces(chosen.nodes, chosen.links, aspect));

function stageOf(chosen, title) {
  const noun = run.is_diff ? "change" : "link";
  const part =
    chosen.nodes.length < chosen.n_nodes
      ? `The core: ${whole(chosen.nodes.length)} of the ${counted(chosen.n_nodes, "variable")} with a ${noun}`
      : counted(chosen.n_nodes, "variable");
  const drawn =
    chosen.links.length < chosen.n_links
      ? `${whole(chosen.links.length)} of their ${counted(chosen.n_links, noun)}. Search finds any variable, with all its ${noun}s`
      : counted(chosen.n_links, noun);
  const colours = run.is_diff ? "" : "Colours set communities apart, and thicker is stronger. ";
  return stage(
    { title, layout: layoutOf(chosen), lines: chosen.links.map(lineOf) },
    `${part}, and ${drawn}. ${colours}Zoom in for more names, or choose a dot or a line.`,
  );
}

// The neighbours of a node, each once, direct and strongest first.
function nearest(node, most) {
  return [
    ...new Set(linksAt[node].filter((link) => !isLoop(link)).map((link) => otherEnd(link, node))),
  ].slice(0, most);
}

function linksAmong(members) {
  const inner = new Set(members);
  return d3.sort(
    new Set(
      members.flatMap((node) =>
        linksAt[node].filter((link) => isDrawn(link) && inner.has(otherEnd(link, node))),
      ),
    ),
  );
}
