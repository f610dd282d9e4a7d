// Shows the view that the address names, and keeps the last ones as they were left, for Back and Forward.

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
const MOST_KEPT = 50;
const PARTS = ["heading", "stage", "panel"];

// Each entry of the browser's history has a key, and here the view's own elements. So a slider, a zoom or an
// opened list needs no saving. Only the focus and the scroll are lost when an element leaves the page.
const kept = new Map();
let current = null;

function newView() {
  const start = run.focus === null ? "" : address("variable", { name: run.focus });
  const asked = Object.fromEntries(new URLSearchParams((location.hash || start).slice(1)));
  const name = Object.hasOwn(VIEWS, asked.view) ? asked.view : "overview";
  const { title, sentence, subtitle, stage: figure, panel } = VIEWS[name](asked);
  const heading = [
    title && html("h2", { id: "title" }, title),
    html("p", { id: "sentence", tabindex: -1 }, sentence),
    subtitle && note(subtitle),
  ];
  // A fragment empties when it enters the page, so its children are kept in its place.
  const parts = [heading, figure, panel].map((part) => [...html("div", {}, part).childNodes]);
  return { name, parts, hasNoticesOpen: name === "overview", focus: null, scrolls: [] };
}

function leave(view) {
  const scrollers = [document.scrollingElement, ...document.querySelectorAll(".scrolling")];
  view.scrolls = scrollers.map((element) => [element, element.scrollLeft, element.scrollTop]);
  view.hasNoticesOpen = byId("notices")?.open;
}

function show(view) {
  for (const [at, id] of PARTS.entries()) byId(id).replaceChildren(...view.parts[at]);
  for (const tab of document.querySelectorAll("nav a"))
    tab.ariaCurrent = tab.id === `tab-${view.name}` ? "page" : null;
  byId("notices")?.toggleAttribute("open", view.hasNoticesOpen);
  filled(document.querySelector("main"), {
    "data-view": view.name,
    class: byId("stage").firstChild ? "staged" : "",
  });
  document.title = present([byId("title")?.textContent, PAGE_TITLE]).join(" · ");
}

function render() {
  const [isFirst, tab] = [!current, document.activeElement.closest("nav a")];
  if (current) leave(current);
  if (!kept.has(history.state?.key)) history.replaceState({ key: Math.random() }, "");
  const { key } = history.state;
  current = kept.get(key) ?? newView();
  kept.delete(key);
  kept.set(key, current);
  if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value);
  show(current);
  if (isFirst) return;
  const focus = current.scrolls.length ? current.focus : tab;
  (focus?.isConnected ? focus : byId("sentence")).focus({ preventScroll: true });
  current.focus = document.activeElement;
  scrollTo(0, 0);
  for (const [element, left, top] of current.scrolls) element.scrollTo(left, top);
}

document.addEventListener("focusin", ({ target }) => {
  current.focus = target;
});
// In a notebook's frame, the browser would take a link to be relative to the notebook.
document.addEventListener("click", (event) => {
  const href = event.target.closest("a")?.getAttribute("href");
  if (!href?.startsWith("#") || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  visit(href);
});
const tabOf = ([view, text]) => html("a", { id: `tab-${view}`, href: address(view) }, text);
document.querySelector("nav").append(...Object.entries(TABS).map(tabOf));
history.scrollRestoration = "manual";
addEventListener("hashchange", render);
render();
startSearch();
