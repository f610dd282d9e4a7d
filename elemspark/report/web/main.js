// Shows the view that the address names. Its picture and its panel are made together, so they cannot
// disagree.

const TABS = {
  overview: "Overview",
  table: run.is_diff ? "All changes" : run.step ? "All edges and leads" : "All edges",
  ...(run.segments.length && { segments: "Segments" }),
  ...(loadings.factors.length && { factors: "Hidden factors" }),
};
const VIEWS = {
  overview,
  community: communityView,
  variable: variableView,
  edge: edgeView,
  table: tableView,
  segments: segmentsView,
  factors: factorsView,
};
const PAGE_TITLE = document.title;

function render(hasMoved) {
  const start = run.focus === null ? "" : address("variable", { name: run.focus });
  const asked = Object.fromEntries(new URLSearchParams((location.hash || start).slice(1)));
  const name = Object.hasOwn(VIEWS, asked.view) ? asked.view : "overview";
  const { title, subtitle, stage: figure, panel } = VIEWS[name](asked);
  const [main, focused] = [document.querySelector("main"), document.activeElement.id];
  const tabs = Object.entries(TABS).map(([view, text]) =>
    html(
      "a",
      { id: `tab-${view}`, href: address(view), "aria-current": view === name ? "page" : null },
      text,
    ),
  );
  document.querySelector("nav").replaceChildren(...tabs);
  byId("heading").replaceChildren(
    ...present([title && html("h2", { id: "title", tabindex: -1 }, title), subtitle && note(subtitle)]),
  );
  byId("stage").replaceChildren(...present(figure));
  byId("panel").replaceChildren(...present(panel));
  byId("notices")?.toggleAttribute("open", name === "overview");
  filled(main, { "data-view": name, class: figure ? "staged" : "" });
  document.title = present([byId("title")?.textContent, PAGE_TITLE]).join(" · ");
  if (!hasMoved) return;
  ((focused !== "search" && byId(focused)) || byId("title") || byId(`tab-${name}`)).focus({
    preventScroll: true,
  });
  scrollTo(0, 0);
}

// In a notebook's frame, the browser would take a link to be relative to the notebook.
document.addEventListener("click", (event) => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(href);
});
addEventListener("hashchange", () => render(true));
render(false);
startSearch();
