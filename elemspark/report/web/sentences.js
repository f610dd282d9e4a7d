// What one edge or lead says, in plain words.

// One end of a link that has a sign, as it goes up or down.
function moved(node, isUp, name = named(node)) {
  const positive = nodes.positive_level[node];
  if (positive != null) return [name, isUp ? " being " : " not being ", level(positive)];
  if (nodes.kind[node] === "numeric") return [isUp ? "higher " : "lower ", name];
  return [isUp ? "a later level of " : "an earlier level of ", name];
}

// One end of a cell of a heat map: a number that goes up or down, or some levels or values.
function atLevels(node, labels, isUp) {
  if (labels[0] === null) return moved(node, isUp);
  const isValue = (label) => nodes.kind[node] === "numeric" && Number.isFinite(Number(label));
  const parts = labels.map((label) => (isValue(label) ? `near ${label}` : level(label)));
  return [named(node), " being ", joined(parts, " or ")];
}

// The cells that say most about which levels go together, each from the side of the end `subject`. A number
// that is below 0 in a cell is one whose lower values go there.
function clearestCells(link, subject = links.first[link]) {
  const turned = (cell) =>
    cell.row.node === subject ? cell : { ...cell, row: cell.column, column: cell.row };
  const hasNumber = ({ row, column }) => row.label === null || column.label === null;
  const cells = cellsOf(link)
    .flat()
    .filter((cell) => cell.value > 0 || (cell.value < 0 && hasNumber(cell)));
  const ranked = d3.sort(cells, (cell) => -Math.abs(cell.evidence));
  return ranked.filter((cell) => Math.abs(cell.evidence) >= Math.abs(ranked[0].evidence) / 3).map(turned);
}

function cellSides({ row, column, value }, columnLabels = [column.label]) {
  return [
    atLevels(row.node, [row.label], value > 0 || column.label === null),
    atLevels(column.node, columnLabels, value > 0),
  ];
}

// The two things that go together, with `subject` first; or null where the page cannot say which.
function sidesOf(link, subject) {
  const ends = [subject, otherEnd(link, subject)];
  const isPlain = (node) => nodes.kind[node] === "numeric" || nodes.positive_level[node] != null;
  const cells = links.grid[link].length ? clearestCells(link, subject) : [];
  if (links.signed[link] && (ends.every(isPlain) || !cells.length))
    return [moved(ends[0], true), moved(ends[1], links.weight[link] > 0)];
  if (!cells.length) return null;
  // Speak of the same level as the signed weights do, and of a number's higher values.
  const isUsual = ({ row, value }) =>
    row.label === null ? value > 0 : row.label === nodes.positive_level[subject];
  const first = cells.find(isUsual) ?? cells[0];
  const alike = cells.filter(
    ({ row, value }) => row.label === first.row.label && value > 0 === first.value > 0,
  );
  return cellSides(
    first,
    alike.slice(0, 2).map(({ column }) => column.label),
  );
}

// "higher age goes with income being “>50K”". A lead always starts from its source.
function claim(link, subject = links.first[link]) {
  if (run.is_diff) return changeClaim(link);
  if (isExact(link) && !isLead(link)) return "one of them fixes the other";
  const sides = sidesOf(link, isLead(link) ? links.first[link] : subject);
  if (isLead(link)) {
    const [cause, effect] = sides ?? endsOf(link).map(named);
    return [cause, " predicts ", effect, `, ${later(links.lag[link])}`];
  }
  return sides ? [sides[0], " goes with ", sides[1]] : "the two go together, in no single direction";
}

const CHANGE_VERBS = { stronger: "grew stronger", weaker: "grew weaker", reversed: "reversed its direction" };

function changeClaim(link) {
  const [before, after] = [links.weight_before[link], links.weight_after[link]].map(decimals);
  if (links.kind[link] === "reshaped")
    return `changed its form, at about the same weight (${before} to ${after})`;
  if (links.kind[link] === "vanished")
    return `vanished, from ${before} to a weight that chance explains (${after})`;
  if (links.kind[link] === "appeared")
    return `appeared, from a weight that chance explains (${before}) to ${after}`;
  return `${CHANGE_VERBS[links.kind[link]]}, from ${before} to ${after}`;
}

// "the edge between a and b"
function linkPhrase(link) {
  const [first, second] = endsOf(link).map(named);
  if (!isLead(link)) return ["edge between ", first, " and ", second];
  const delay = ` (${later(links.lag[link])})`;
  return isLoop(link)
    ? ["lead from ", first, " to itself", delay]
    : ["lead from ", first, " to ", second, delay];
}

const sizeAndSureness = (link) => `${strengthWord(link)} ${isUnsure(link) ? "but" : "and"} ${sureness(link)}`;
const verdict = (link) =>
  run.is_diff ? `This change is ${sureness(link)}.` : `This ${nounOf(link)} is ${sizeAndSureness(link)}.`;

function linkSentence(link) {
  if (run.is_diff) return ["The ", linkPhrase(link), ` ${claim(link)}. `, verdict(link)];
  const held = isLead(link)
    ? "With the rest of the past held fixed, "
    : `With the other columns ${run.step ? "and the past " : ""}held fixed, `;
  const text = claim(link);
  const opening = typeof text === "string" ? [joined(endsOf(link).map(named)), " have an edge: "] : held;
  return [opening, text, ". ", verdict(link)];
}

const BASES = {
  collider: "another cause meets it there, and the two are independent until their effect is held fixed",
  meek: "the opposite would contradict the other arrows",
  time: "it moves first",
  known: "you said so",
};

function arrowSentence(link) {
  const [cause, effect] = inOrder(link);
  const [from, to] = [cause, effect].map((node) => nodes.positive_level[node]);
  const [size, margin] = [links.effect[link], Z95 * links.effect_error[link]].map(d3.format(".3~r"));
  return [
    named(cause),
    " acts on ",
    named(effect),
    `, since ${BASES[links.basis[link]]}. `,
    links.effect[link] != null && [
      from == null ? ["One more unit of ", named(cause)] : [named(cause), " being ", level(from)],
      to == null ? [" changes ", named(effect)] : [" changes the chance of ", level(to)],
      ` by ${size} ± ${margin}, with its other causes held fixed. `,
    ],
    `The support is ${d3.format(".0%")(links.support[link])}. A hidden cause of both would make this wrong.`,
  ];
}
