// A drawing of nodes and links that can be moved and zoomed. Dots, lines and names keep their sizes; only the
// places spread.

const N_COLOURS = 12;
const CROWDED = 300; // lines
const MOST_DELAYS = 20; // that are written on their leads; a tooltip has the others
const colourClass = (community) => (community < 0 ? "plain" : `c${community % N_COLOURS}`);

// What a picture needs to know of a link. A segment's edges take the same form.
function lineOf(link) {
  const [first, second] = endsOf(link);
  const value = run.is_diff
    ? `${links.kind[link]}, ${decimals(links.weight_before[link])} to ${decimals(links.weight_after[link])}`
    : decimals(links.weight[link]);
  const why = isDirect(link) ? "" : `, ${links.reason[link]} ${links.via[link].join(", ")}`;
  return {
    first,
    second,
    lag: links.lag[link],
    size: sizeOf(link),
    kind: links.kind[link],
    value: value + why,
    isIndirect: !isDirect(link) && !run.is_diff,
    points: links.points[link],
  };
}

// The lag that all these leads have, or 0. The legend then gives it, in place of a label on each.
function commonLag(lines) {
  const lags = new Set(lines.map((line) => line.lag).filter(Boolean));
  return lags.size === 1 ? [...lags][0] : 0;
}

const touches = (line, node) => line.first === node || line.second === node;

// An edge is straight, and a lead bends to its left, further for each lag. This gives the path, its middle,
// and the head of a lead or an arrow.
function course(from, to, lag, thickness, isArrow) {
  if (from === to) {
    const radius = 7 + 4 * lag;
    return {
      path: `M${from.x},${from.y} a${radius},${radius} 0 1 1 0.1,0`,
      middle: [from.x, from.y - 2 * radius],
      head: null,
    };
  }
  if (!lag && !isArrow) return { path: `M${from.x},${from.y} L${to.x},${to.y}` };
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const bend = lag && 0.04 + 0.16 * Math.sqrt(lag) + Math.min(0.3, 6 / (Math.hypot(dx, dy) + 1));
  const via = [from.x + dx / 2 + dy * bend, from.y + dy / 2 - dx * bend];
  const angle = Math.atan2(to.y - via[1], to.x - via[0]);
  const short = (back, aside = 0) => [
    to.x - back * Math.cos(angle) - aside * Math.sin(angle),
    to.y - back * Math.sin(angle) + aside * Math.cos(angle),
  ];
  const [tip, base, wing] = [to.r + 1, to.r + 8 + thickness, 3 + 0.6 * thickness];
  return {
    path: `M${from.x},${from.y} Q${via} ${short(base)}`,
    middle: [(from.x + to.x) / 4 + via[0] / 2, (from.y + to.y) / 4 + via[1] / 2],
    head: `M${short(tip)} L${short(base, wing)} L${short(base, -wing)} Z`,
  };
}

class Picture {
  // `layout(aspect)` gives each node's place. `centres` are the nodes that the picture is about, and the
  // `faint` ones only its background. The `named` ones get their names before others. A line of the size `scale` is the thickest, but a weak one is never
  // thick. Pictures that are compared share that, and the `count` of lines by which they are faded.
  constructor({
    title,
    layout,
    lines,
    centres = [],
    faint = [],
    named = centres,
    scale = d3.max(lines, (line) => line.size),
    count = lines.length,
  }) {
    Object.assign(this, { layout, centres, faint, named });
    const isOwnLead = (line) => line.lag && centres.every((node) => touches(line, node));
    this.withDelay = new Set(commonLag(lines) ? [] : lines.filter(isOwnLead).slice(0, MOST_DELAYS));
    this.marks = lines.toReversed().map((line) => this.#mark(line, line.size / Math.max(scale, 0.25), count));
    this.element = svg("svg", {
      class: "picture",
      tabindex: 0,
      role: "img",
      "aria-label": `${title}. Arrow keys move it; plus, minus and zero zoom.`,
    });
    this.element.onkeydown = (event) => this.#onKey(event);
    // The wheel alone scrolls the page, and so does one finger until the picture is zoomed. A pinch on a
    // touchpad comes as the wheel with Ctrl.
    const takes = (event) =>
      event.type === "wheel"
        ? event.ctrlKey || event.metaKey
        : !event.button &&
          (event.type !== "touchstart" || event.touches.length > 1 || d3.zoomTransform(this.element).k > 1);
    this.zoom = d3
      .zoom()
      .scaleExtent([1, 40])
      .filter(takes)
      .wheelDelta(({ deltaY, deltaMode }) =>
        Math.max(-0.7, Math.min(-deltaY * (deltaMode ? 0.2 : 0.01), 0.7)),
      )
      .clickDistance(4)
      .on("zoom", () => this.#draw());
    d3.select(this.element).call(this.zoom);
    new ResizeObserver(() => this.#fit()).observe(this.element);
  }

  zoomBy(factor) {
    d3.select(this.element).call(this.zoom.scaleBy, factor);
  }

  reset() {
    d3.select(this.element).call(this.zoom.transform, d3.zoomIdentity);
  }

  hide(test) {
    for (const { line, group } of this.marks) group.classList.toggle("hidden", test(line));
  }

  // The more lines a picture has, the fainter are its weak ones, and those between its communities.
  #opacity(line, grade, count) {
    if (run.is_diff || this.centres.length) return 0.9;
    if (count > CROWDED && nodes.community[line.first] !== nodes.community[line.second])
      return 0.16 + 0.3 * grade;
    return Math.min((count > CROWDED / 3 ? 0.08 : 0.25) + 1.1 * grade ** 0.8, 0.95);
  }

  // `grade` is the line's size, from 0 to 1. It is aside where it does not join all the centres.
  #mark(line, grade, count) {
    const isAside = this.centres.some((node) => !touches(line, node));
    const bySize = (0.9 + (isAside ? 2.1 : 4.2) * grade) * (count > CROWDED ? 0.7 : 1);
    const thickness = line.kind === "vanished" || line.isIndirect ? 1.5 : bySize;
    const opacity = isAside ? 0.25 + 0.3 * grade : this.#opacity(line, grade, count);
    const parts = {
      reach: svg("path", { class: "reach" }),
      stroke: svg("path", { class: "stroke", "stroke-width": thickness }),
      head: line.lag || line.points ? svg("path", { class: "head" }) : null,
      lag: this.withDelay.has(line) ? svg("text", { class: "lag" }, run.lags[line.lag][1]) : null,
    };
    const tip = svg("title", {}, `${linkTitle(line.first, line.second, line.lag)}: ${line.value}`);
    const onclick = () => visit(pairAddress(line.first, line.second, line.lag));
    return {
      line,
      thickness,
      ...parts,
      group: svg(
        "g",
        {
          class: `link ${line.kind}${line.isIndirect ? " indirect" : ""}`,
          style: `--opacity: ${opacity}`,
          onclick,
        },
        tip,
        Object.values(parts),
      ),
    };
  }

  #dot(node, place, room) {
    const tone = this.faint.includes(node) ? "faint" : "";
    const text = shortName(node);
    const growth = tone ? 0.8 : 0.75 + 0.22 * Math.sqrt(Math.min(degree[node], 40));
    const r = this.centres.includes(node) ? 11 : Math.min(1 + room / 13, 5) * growth;
    const events = {
      onclick: (event) => visit(nodeAddress(this.#nodeUnder(event) ?? node)),
      onpointerenter: () => this.#stress(node),
      onpointerleave: () => this.#stress(null),
    };
    return {
      node,
      place,
      r,
      width: textWidth(text),
      circle: svg(
        "circle",
        { class: `node ${colourClass(nodes.community[node])} ${tone}`, r, ...events },
        svg("title", {}, nodes.name[node]),
      ),
      label: svg("text", { class: `label ${tone}`, ...events }, text),
    };
  }

  // A name may cross other dots, and a click on one of those is meant for it.
  #nodeUnder(event) {
    const [x, y] = d3.pointer(event, this.element);
    const distance = (dot) => Math.hypot(dot.x - x, dot.y - y);
    return d3.least(
      [...this.dots.values()].filter((dot) => distance(dot) <= dot.r + 1),
      distance,
    )?.node;
  }

  #stress(node) {
    this.element.classList.toggle("stressing", node !== null);
    for (const { line, group } of this.marks) group.classList.toggle("stressed", touches(line, node));
  }

  #fit() {
    ({ clientWidth: this.width, clientHeight: this.height } = this.element);
    if (!this.width) return;
    if (!this.dots) {
      const places = this.layout(this.width / this.height);
      const room = Math.sqrt((this.width * this.height) / places.size);
      const claims = d3.sort(
        places.keys(),
        (node) => !this.named.includes(node),
        (node) => (this.centres.length ? 0 : -strength[node]),
      );
      this.dots = new Map(claims.map((node) => [node, this.#dot(node, places.get(node), room)]));
      const dots = [...this.dots.values()];
      this.element.append(
        ...this.marks.map(({ group }) => group),
        ...dots.map(({ circle }) => circle),
        ...dots.map(({ label }) => label),
      );
    }
    const dots = [...this.dots.values()];
    // A few nodes do not need the whole frame, and all their names need room at its sides.
    const most = 150 * Math.sqrt(dots.length) + 60;
    const margin = dots.length > 80 ? 24 : Math.min(d3.max(dots, (dot) => dot.width) + 20, this.width / 6);
    const spans = { x: Math.min(this.width - 2 * margin, 1.3 * most), y: Math.min(this.height - 64, most) };
    const extents = {
      x: d3.extent(dots, ({ place }) => place.x),
      y: d3.extent(dots, ({ place }) => place.y),
    };
    const stretch = (axis) => spans[axis] / (extents[axis][1] - extents[axis][0] || 1e-9);
    const scaled = (axis, size) => {
      const factor = Math.min(stretch(axis), 1.5 * Math.min(stretch("x"), stretch("y")));
      return (value) => size / 2 + factor * (value - d3.mean(extents[axis]));
    };
    [this.x, this.y] = [scaled("x", this.width), scaled("y", this.height)];
    this.zoom.translateExtent([
      [-this.width / 3, -this.height / 3],
      [(4 * this.width) / 3, (4 * this.height) / 3],
    ]);
    this.#draw();
  }

  #draw() {
    const view = d3.zoomTransform(this.element);
    for (const dot of this.dots.values()) {
      [dot.x, dot.y] = view.apply([this.x(dot.place.x), this.y(dot.place.y)]);
      filled(dot.circle, { cx: dot.x, cy: dot.y });
    }
    for (const mark of this.marks) {
      const { first, second, lag, points } = mark.line;
      const ends = (points < 0 ? [second, first] : [first, second]).map((node) => this.dots.get(node));
      const { path, middle, head } = course(...ends, lag, mark.thickness, Boolean(points));
      for (const part of [mark.reach, mark.stroke]) filled(part, { d: path });
      if (mark.head) filled(mark.head, { d: head });
      if (mark.lag) filled(mark.lag, { x: middle[0], y: middle[1] + 3 });
    }
    const boxes = placeLabels([...this.dots.values()], this.width, this.height);
    for (const dot of this.dots.values()) {
      const box = boxes.get(dot);
      dot.label.classList.toggle("hidden", !box);
      if (box) filled(dot.label, { x: box.left, y: box.bottom - 3 });
    }
  }

  #onKey(event) {
    const move = (dx, dy) => () =>
      d3
        .select(this.element)
        .call(this.zoom.translateBy, ...[dx, dy].map((way) => (60 * way) / d3.zoomTransform(this.element).k));
    const zoomIn = () => this.zoomBy(1.6);
    const keys = {
      "+": zoomIn,
      "=": zoomIn,
      "-": () => this.zoomBy(1 / 1.6),
      0: () => this.reset(),
      ArrowLeft: move(1, 0),
      ArrowRight: move(-1, 0),
      ArrowUp: move(0, 1),
      ArrowDown: move(0, -1),
    };
    if (event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  }
}
