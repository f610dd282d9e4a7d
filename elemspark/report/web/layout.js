// Where the nodes go. A layout maps each node to a point, at any scale; the picture fits it to its frame.

// Each component as a tree, breadth first from its hub. The forces start from these and need not untangle
// them.
function asTrees(members, shown) {
  const near = d3.group(
    shown.flatMap((link) => endsOf(link).map((node) => [node, otherEnd(link, node)])),
    ([node]) => node,
  );
  const seen = new Set();
  const trees = [];
  for (const hub of members.toSorted((a, b) => strength[b] - strength[a])) {
    if (seen.has(hub)) continue;
    seen.add(hub);
    const queue = [{ node: hub, children: [] }];
    for (const parent of queue) {
      for (const [, node] of near.get(parent.node) ?? []) {
        if (seen.has(node)) continue;
        seen.add(node);
        queue.push({ node, children: [] });
        parent.children.push(queue.at(-1));
      }
    }
    trees.push(d3.hierarchy(queue[0]));
  }
  return trees;
}

// Links pull harder within a community than between two, so that each gathers. `aspect` is the frame's width
// over its height.
function byForces(members, shown, aspect) {
  const radiusOf = (tree) => 22 * Math.sqrt(tree.descendants().length);
  const discs = d3.packSiblings(
    d3.sort(
      asTrees(members, shown).map((tree) => ({ tree, r: radiusOf(tree) })),
      ({ r }) => -r,
    ),
  );
  // Each is turned a little, as pairs that start on one line would stay on it.
  const points = discs.flatMap(({ tree, x, y, r }) =>
    d3
      .tree()
      .size([2 * Math.PI, r])(tree)
      .descendants()
      .map((one) => ({
        node: one.data.node,
        x: x + one.y * Math.cos(one.x + 1),
        y: y + one.y * Math.sin(one.x + 1),
      })),
  );
  const ties = shown
    .filter((link) => !isLoop(link))
    .map((link) => {
      const [source, target] = endsOf(link);
      return {
        source,
        target,
        within: nodes.community[source] === nodes.community[target],
        size: sizeOf(link),
      };
    });
  // A change of form can have the size 0, and must still pull.
  const pull = ({ within, size }) => Math.sqrt(size + 0.001) * (within ? 1 : 0.15);
  const total = d3.rollup(
    ties.flatMap((tie) => [
      [tie.source, tie],
      [tie.target, tie],
    ]),
    (own) => d3.sum(own, ([, tie]) => pull(tie)),
    ([node]) => node,
  );
  const springs = d3
    .forceLink(ties)
    .id(({ node }) => node)
    .distance(({ within }) => (within ? 28 : 60));
  springs.strength((tie) => pull(tie) / Math.min(total.get(tie.source.node), total.get(tie.target.node)));
  d3.forceSimulation(points)
    .stop()
    .alphaDecay(0.03)
    .force("springs", springs)
    .force("apart", d3.forceManyBody().strength(-70))
    .force(
      "clear",
      d3.forceCollide(({ node }) => (members.length > 100 ? 13 : 13 + Math.min(degree[node], 18))),
    )
    .force("x", d3.forceX().strength(0.07 / aspect ** 0.7))
    .force("y", d3.forceY().strength(0.07 * aspect ** 0.7))
    .tick(180);
  return new Map(points.map((point) => [point.node, point]));
}

// Nodes on an arc around the origin, from the angle `start`, with each community together.
function onArc(members, start, width, radius = 1) {
  return d3
    .sort(members, (node) => nodes.community[node])
    .map((node, at) => {
      const angle = start + (width * (at + 0.5)) / members.length;
      return [node, { x: radius * Math.cos(angle), y: radius * Math.sin(angle) }];
    });
}

// A ring of neighbours, and outside each one a fan of those that lie `beyond` it.
function around(centre, near, beyond) {
  const ring = onArc(near, -2.4, 2 * Math.PI);
  const fans = ring.flatMap(([node, { x, y }]) => {
    const own = beyond.get(node) ?? [];
    const width = Math.min(0.35 * own.length, (1.8 * Math.PI) / near.length);
    return onArc(own, Math.atan2(y, x) - width / 2, width, 1.7);
  });
  return new Map([[centre, { x: 0, y: 0 }], ...ring, ...fans]);
}

// Two ends in the middle, each with its own neighbours on its side, and those that they share above and
// below.
function aroundPair(first, second, ofFirst, ofSecond) {
  const shared = [...d3.intersection(ofFirst, ofSecond)];
  const half = Math.ceil(shared.length / 2);
  const wide = d3.scaleLinear(
    [0, ofFirst.length + ofSecond.length || 1],
    [0.3, Math.PI - 0.3],
  )(2 * shared.length);
  const side = Math.PI - wide;
  return new Map([
    [first, { x: -0.4, y: 0 }],
    [second, { x: 0.4, y: 0 }],
    ...onArc([...d3.difference(ofFirst, shared)], Math.PI - side / 2, side),
    ...onArc([...d3.difference(ofSecond, shared)], -side / 2, side),
    ...onArc(shared.slice(0, half), -(Math.PI + wide) / 2, wide),
    ...onArc(shared.slice(half), (Math.PI - wide) / 2, wide),
  ]);
}
