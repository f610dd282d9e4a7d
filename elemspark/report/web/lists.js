// Tables that show their first rows and more on request, and that can be downloaded whole.
//
// A column has a `title` and a `cell` for each item. Its `fields` are its part of the download, as pairs of a
// name and a function of the item. One with an `order` can be sorted by that.

const cell = (...content) => html("td", {}, content);
const numberCell = (text, more = "") => html("td", { class: `number ${more}` }, text);
const chartCell = (chart) => html("td", { class: "chart" }, chart);
const spot = (community) => html("i", { class: `spot ${colourClass(community)}` });
const scrolling = (table, label) =>
  html("div", { class: "scrolling", tabindex: 0, role: "region", "aria-label": label }, table);

const numberColumn = (title, field, value, show = decimals) => ({
  title,
  fields: [[field, value]],
  order: value,
  cell: (item) => numberCell(value(item) == null ? "" : show(value(item))),
});
const textColumn = (title, field, value) => ({
  title,
  fields: [[field, value]],
  order: value,
  cell: (item) => cell(html("span", { class: "name" }, value(item))),
});
const nodeColumn = (title, describe = named) => ({
  title,
  fields: [["name", (node) => nodes.name[node]]],
  cell: (node) => cell(describe(node)),
});

// `estimateFor` gives an item's estimate, or nothing. Intervals sort by their lower ends, which come first.
function intervalColumn(estimateFor) {
  const end = (at) => (item) => estimateFor(item)?.interval?.[at];
  return {
    title: "95% interval",
    fields: [
      ["low", end(0)],
      ["high", end(1)],
    ],
    order: end(0),
    cell: (item) => numberCell(intervalText(estimateFor(item) ?? {}), "quiet"),
  };
}

const csvRows = (fields, items) => [
  fields.map(([name]) => name),
  ...items.map((item) => fields.map(([, value]) => value(item))),
];

class Listing {
  #body;
  #columns;
  #isDescending = false;
  #sortedBy = null;

  // `name` is that of the download, which has the columns' fields unless it is given `fields`. A wide table
  // scrolls sideways, sorts by its headings, and has its button above it, after any `tools`.
  constructor({ name, columns, items, fields, atFirst = 10, isWide = false, tools = [] }) {
    Object.assign(this, { atFirst, isWide });
    this.#columns = present(columns);
    const save = csvButton(name, () =>
      csvRows(fields ?? this.#columns.flatMap((column) => column.fields ?? []), this.items),
    );
    this.more = button("", () =>
      this.#add(Math.max(100, this.#body.rows.length))[0].querySelector("a")?.focus(),
    );
    this.table = html("table");
    this.element = html(
      "div",
      { class: "listing" },
      isWide && html("div", { class: "tools" }, tools, save),
      isWide ? scrolling(this.table, name) : this.table,
      html("div", { class: "tools" }, this.more, !isWide && save),
    );
    this.show(items);
  }

  show(items) {
    this.unsorted = items;
    this.items = items;
    if (this.#sortedBy) {
      const keys = items.map((item) => this.#sortedBy.order(item) ?? null);
      const compare = this.#isDescending ? d3.descending : d3.ascending;
      const places = d3.range(items.length);
      places.sort((a, b) => (keys[a] === null) - (keys[b] === null) || compare(keys[a], keys[b]));
      this.items = d3.permute(items, places);
    }
    this.#body = html("tbody");
    const [first] = this.#add(this.atFirst);
    const head = this.#columns.map((column, at) => this.#heading(column, first?.cells[at].className));
    const hasHead = this.#columns.some(({ title }) => title);
    this.table.replaceChildren(...present([hasHead && html("thead", {}, html("tr", {}, head)), this.#body]));
  }

  #add(count) {
    const nShown = this.#body.rows.length;
    const row = (item) =>
      html(
        "tr",
        {},
        this.#columns.map((column) => column.cell(item)),
      );
    const rows = this.items.slice(nShown, nShown + count).map(row);
    for (const one of rows) this.#body.append(one);
    const nLeft = this.items.length - this.#body.rows.length;
    Object.assign(this.more, { textContent: `Show more: ${whole(nLeft)} left`, hidden: !nLeft });
    return rows;
  }

  #heading(column, className) {
    const isSorted = this.#sortedBy === column;
    const sort = () => {
      [this.#sortedBy, this.#isDescending] = [column, isSorted && !this.#isDescending];
      this.show(this.unsorted);
      this.table.querySelector("[aria-sort] button").focus();
    };
    const way = isSorted ? (this.#isDescending ? "descending" : "ascending") : null;
    const content = this.isWide && column.order ? button(column.title, sort) : column.title;
    return html("th", { scope: "col", class: className, "aria-sort": way }, content);
  }
}

const listing = (about) => new Listing(about).element;
