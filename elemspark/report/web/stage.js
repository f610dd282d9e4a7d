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
  const lag = commonLag(lines);
  const kinds = Object.keys(KINDS).filter((kind) => lines.some((line) => line.kind === kind));
  return html(
    "div",
    { class: "legend" },
    kinds.map((kind) => key(kind)),
    lines.some((line) => line.lag) && key("unsigned", `a lead, ${lag ? later(lag) : "with its delay"}`, true),
    lines.some((line) => line.points && !line.lag) && key("unsigned", "a straight arrow: acts on", true),
    lines.some((line) => line.isIndirect) && key("unsigned indirect", "not direct"),
  );
}

// From the weakest to the strongest of these lines.
function sliderOver(lines, oninput) {
  const [min, max] = d3.extent(lines, (line) => Math.floor(1000 * line.size) / 1000);
  return html("input", {
    id: "least",
    type: "range",
    min,
    max,
    step: 0.001,
    value: min,
    autocomplete: "off",
    oninput,
  });
}

// The slider and its count are of the lines that the picture is about, and not of its background. `caption`
// says what was chosen to be drawn.
function stage(about, caption) {
  const picture = new Picture(about);
  const legend = legendOf(about.lines);
  const own = about.lines.filter((line) => about.centres?.some((node) => touches(line, node)) ?? true);
  const slider = sliderOver(own, () => filter());
  const hiding = html("p", { id: "hiding", role: "status" });
  const sorts = {
    "Edges and leads": () => true,
    "Edges only": (line) => !line.lag,
    "Leads only": (line) => line.lag > 0,
  };
  const onlyDirect = html("input", {
    id: "only-direct",
    type: "checkbox",
    autocomplete: "off",
    onchange: () => filter(),
  });
  const sort = html(
    "select",
    { id: "sort", "aria-label": "What to draw", onchange: () => filter() },
    Object.keys(sorts).map((text) => html("option", {}, text)),
  );
  function filter() {
    const least = slider.value === slider.min ? 0 : slider.valueAsNumber;
    const isHidden = (line) =>
      line.size < least || !sorts[sort.value](line) || (onlyDirect.checked && line.isIndirect);
    picture.hide(isHidden);
    const hidden = own.filter(isHidden);
    const rule = present([
      least > 0 && `${run.is_diff ? "changes" : "weights"} from ${decimals(least)}`,
      sort.selectedIndex > 0 && sort.value.toLowerCase(),
      onlyDirect.checked && "direct ones",
    ]).join(", ");
    const undo = button("Show them", () => {
      showAll();
      slider.focus();
    });
    const count = tally(
      d3.sum(hidden, ({ lag }) => !lag),
      d3.sum(hidden, ({ lag }) => lag > 0),
    );
    const text = `Showing ${rule}: this hides ${count} in the picture, and none in the lists. `;
    hiding.replaceChildren(...(hidden.length ? [text, undo] : []));
  }
  function showAll() {
    slider.value = slider.min;
    sort.selectedIndex = 0;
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
    about.lines.some((line) => line.isIndirect) && html("label", {}, onlyDirect, "Direct only"),
    own.length > 1 && html("label", {}, run.is_diff ? "Hide small changes" : "Hide weak edges", slider),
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

function stageOf(chosen, title, members) {
  const all = linksAmong(members);
  const part = (drawn, total) => (drawn === total ? total : `${drawn} out of ${total}`);
  const variables = counted(members.length, "variable");
  const shown =
    chosen.nodes.length < members.length ? `${whole(chosen.nodes.length)} of the ${variables}` : variables;
  const rest = chosen.links.length < all.length ? " Search finds the rest." : "";
  const colours = run.is_diff ? "" : " Colours set communities apart, and thicker is stronger.";
  return stage(
    {
      title,
      layout: layoutOf(chosen),
      lines: chosen.links.map(lineOf),
      named: [...members.slice(0, run.n_listed), ...chosen.links.slice(0, run.n_listed).flatMap(endsOf)],
    },
    `${shown}, with ${part(tallyOf(chosen.links), tallyOf(all))}.${rest}${colours} ` +
      "Choose a dot or a line, or zoom in with Ctrl and the wheel for more names.",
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
