// Which names a picture has room for, and where. Zooming in makes room, so more of them appear.

const LABEL_SIZE = 12;
const ROOM_A_NAME = 3800; // square pixels; any closer, and the names hide the network
const FONT = getComputedStyle(document.body).fontFamily;
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), {
  font: `${LABEL_SIZE}px ${FONT}`,
});
const textWidth = (text) => ruler.measureText(text).width;

const overlaps = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

// Right, left, above and below a dot, and then its corners; those that point away from the frame's middle
// come first.
function boxesBeside({ x, y, r, width }, frame) {
  const sides = [
    [1, 0],
    [-1, 0],
    [0, -1],
    [0, 1],
    [0.7, -0.7],
    [-0.7, -0.7],
    [0.7, 0.7],
    [-0.7, 0.7],
  ];
  const outwards = ([dx, dy]) =>
    dx * (x / frame.right - 0.5) + dy * (y / frame.bottom - 0.5) - (dx && dy ? 1 : 0);
  return d3
    .sort(sides, (side) => -outwards(side))
    .map(([dx, dy]) => {
      const wanted = x + dx * (r + 2) + ((Math.sign(dx) - 1) * width) / 2;
      const left = dx ? wanted : Math.max(0, Math.min(wanted, frame.right - width));
      const top = y + dy * (r + 1) + ((Math.sign(dy) - 1) * (LABEL_SIZE + 3)) / 2;
      return { left, top, right: left + width, bottom: top + LABEL_SIZE + 3 };
    });
}

// A box for each dot that gets a name. `dots` are in the order of their claims. No name covers another, and
// only the first few may cover a dot.
function placeLabels(dots, width, height) {
  const frame = { left: 0, top: 0, right: width, bottom: height };
  const inside = (box) => box.left >= 0 && box.top >= 0 && box.right <= width && box.bottom <= height;
  const discs = dots
    .map((dot) => ({
      dot,
      left: dot.x - dot.r,
      right: dot.x + dot.r,
      top: dot.y - dot.r,
      bottom: dot.y + dot.r,
    }))
    .filter((disc) => overlaps(disc, frame));
  const placed = new Map();
  const taken = [];
  for (const { dot } of discs) {
    if (taken.length >= (width * height) / ROOM_A_NAME) break;
    const free = boxesBeside(dot, frame).filter(
      (box) => inside(box) && !taken.some((other) => overlaps(box, other)),
    );
    const covered = (box) => d3.sum(discs, (disc) => disc.dot !== dot && overlaps(box, disc));
    const box =
      taken.length < 24
        ? d3.least(free, covered)
        : free.find((one) => !discs.some((disc) => disc.dot !== dot && overlaps(one, disc)));
    if (!box) continue;
    placed.set(dot, box);
    taken.push({ ...box, left: box.left - 4, right: box.right + 4 });
  }
  return placed;
}
