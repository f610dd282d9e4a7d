// Finding a column by any parts of its name, whatever their case, accents or spaces.

const fold = (text) =>
  text
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase()
    .trim();
const folded = nodes.name.map(fold);

function matcher(text) {
  const words = fold(text).split(/\s+/);
  return (node) => words.every((word) => folded[node].includes(word));
}

// The name itself comes first, then those that start so, then the rest; and within each, the best linked.
function matchesOf(text) {
  const wanted = fold(text);
  const closeness = (node) =>
    nodes.name[node] === text
      ? 0
      : nodes.name[node] === text.trim()
        ? 1
        : folded[node] === wanted
          ? 2
          : folded[node].startsWith(wanted)
            ? 3
            : 4;
  const ranks = [[], [], [], [], []];
  for (const node of byDegree.filter(matcher(text))) ranks[closeness(node)].push(node);
  return ranks.flat();
}

function startSearch() {
  const [input, found, list] = ["search", "found", "matches"].map(byId);
  let [matches, current] = [[], 0];
  function show(isOpen) {
    found.hidden = !isOpen;
    input.setAttribute("aria-expanded", isOpen);
    input.setAttribute("aria-activedescendant", isOpen && matches.length ? `match-${current}` : "");
    for (const [at, item] of [...list.children].entries()) item.setAttribute("aria-selected", at === current);
    if (isOpen) list.children[current]?.scrollIntoView({ block: "nearest" });
  }
  function choose(node) {
    input.value = "";
    show(false);
    visit(nodeAddress(node));
  }
  function option(node, at) {
    const about = isModelled(node) ? tallyOf(linksAt[node]) : "left out";
    return html(
      "li",
      { id: `match-${at}`, role: "option", onclick: () => choose(node) },
      html("span", { class: "name" }, nodes.name[node]),
      html("span", { class: "quiet" }, about),
    );
  }
  input.oninput = input.onfocus = () => {
    const all = input.value ? matchesOf(input.value) : [];
    [matches, current] = [all.slice(0, 50), 0];
    list.replaceChildren(...matches.map(option));
    const count = counted(all.length, "match", "matches");
    byId("match-count").textContent = !all.length
      ? "No column has that in its name."
      : all.length > matches.length
        ? `${count}. Type more to narrow them.`
        : count;
    show(input.value !== "");
  };
  input.onkeydown = (event) => {
    const way = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (event.key === "Escape") show(false);
    if (!input.value || !matches.length || event.isComposing) return;
    if (event.key === "Enter") choose(matches[current]);
    if (!way) return;
    event.preventDefault();
    current = (current + way + matches.length) % matches.length;
    show(true);
  };
  input.onblur = () => show(false);
  found.onmousedown = (event) => event.preventDefault(); // which would close the list before the click
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input, select")) return;
    event.preventDefault();
    input.focus();
  });
  if (input.value) input.oninput(); // typed while the page was opening
}
