// A weight and its interval, as a dot on a bar.

// A scale that holds 0 and all these estimates, in percent of a cell's width.
function scaleFor(estimates) {
  const [low, high] = d3.extent([0, ...estimates.flatMap(({ weight, interval }) => interval ?? [weight])]);
  return d3.scaleLinear([low, high > low ? high : 1], [6, 94]);
}

function intervalChart({ weight, interval }, kind, scale) {
  const at = (value) => `${scale(value)}%`;
  return svg(
    "svg",
    { class: `interval ${kind}`, "aria-hidden": true },
    svg("line", { class: "zero", x1: at(0), x2: at(0), y1: 0, y2: "100%" }),
    interval && svg("line", { class: "bar", x1: at(interval[0]), x2: at(interval[1]), y1: "50%", y2: "50%" }),
    svg("circle", { cx: at(weight), cy: "50%", r: 3.5 }),
  );
}
