// Every link, to sort, filter and download.

// `field` is the column's name in the download, which has each `value` whole. Names sort as people read them,
// x2 before x10.
function tableColumns() {
  const number = (field, title, show = decimals, order = null) => ({
    field,
    title,
    value: (link) => links[field][link],
    order,
    cell: (link) => numberCell(links[field][link] == null ? "" : show(links[field][link])),
  });
  const end = (field, title, ends) => ({
    field,
    title,
    value: (link) => nodes.name[ends[link]],
    order: (link) => nameRank()[ends[link]],
    cell: (link) => cell(named(ends[link])),
  });
  return present([
    end("source", "Source", links.first),
    end("target", "Target", links.second),
    run.step && number("lag", "Lag", whole),
    run.is_diff && [
      {
        field: "change",
        title: "How",
        value: (link) => links.kind[link],
        cell: (link) => cell(key(links.kind[link])),
      },
      number("weight_before", "Before"),
      number("weight_after", "After"),
    ],
    {
      ...number("weight", run.is_diff ? "Change" : "Weight"),
      order: (link) => estimateOf(link).weight,
      cell: (link) => numberCell(linkTo(link, decimals(estimateOf(link).weight))),
    },
    !run.is_diff && {
      field: "signed",
      title: "Direction",
      value: (link) => links.signed[link],
      order: (link) => links.kind[link],
      cell: (link) => cell(key(links.kind[link])),
    },
    links.std_error.length > 0 && {
      ...number("std_error", "95% interval"),
      cell: (link) => numberCell(intervalText(estimateOf(link)), "quiet"),
    },
    links.reason.length > 0 && [
      {
        field: "reason",
        title: "Not direct",
        value: (link) => links.reason[link],
        cell: (link) => cell(links.reason[link]),
      },
      {
        field: "via",
        title: "Via",
        value: (link) => links.via[link]?.join(", ") ?? null,
        cell: (link) => cell(!isDirect(link) && viaOf(link)),
      },
    ],
    links.points.length > 0 && {
      field: "cause",
      title: "Cause",
      value: (link) => (hasArrow(link) ? nodes.name[inOrder(link)[0]] : null),
      cell: (link) => cell(hasArrow(link) && named(inOrder(link)[0])),
    },
    links.q_value.length > 0 && number("q_value", "q-value", qValue),
    links.q_differs.length > 0 && number("q_differs", "q, segments differ", qValue),
  ]);
}

function nameRank() {
  if (!nodes.rank) {
    const { compare } = new Intl.Collator("en", { numeric: true });
    nodes.rank = new Uint32Array(allNodes.length);
    const byName = allNodes.toSorted((a, b) => compare(nodes.name[a], nodes.name[b]));
    for (const [rank, node] of byName.entries()) nodes.rank[node] = rank;
  }
  return nodes.rank;
}

// Kept between visits, so that Back finds the table as it was left.
const tableState = { field: null, descending: false, filter: "" };

function tableView() {
  const columns = tableColumns();
  const [holder, count] = [html("div", { id: "edges" }), html("span", { id: "edge-count", role: "status" })];
  let shown;
  function heading({ field, title }) {
    const isSorted = tableState.field === field;
    const sort = () => {
      Object.assign(tableState, { field, descending: isSorted && !tableState.descending });
      refresh();
      holder.querySelector("[aria-sort] button").focus();
    };
    return html(
      "th",
      { "aria-sort": isSorted ? (tableState.descending ? "descending" : "ascending") : null },
      button(title, sort),
    );
  }
  function refresh() {
    const fits = allNodes.map(matcher(tableState.filter));
    shown = allLinks.filter((link) => fits[links.first[link]] || fits[links.second[link]]);
    const by = columns.find(({ field }) => field === tableState.field);
    if (by) {
      const [keys, compare] = [
        allLinks.map(by.order ?? by.value),
        tableState.descending ? d3.descending : d3.ascending,
      ];
      shown.sort((a, b) => (keys[a] === null) - (keys[b] === null) || compare(keys[a], keys[b]));
    }
    const [table, more] = listing(
      columns.map(heading),
      shown,
      (link) => columns.map((column) => column.cell(link)),
      100,
    );
    holder.replaceChildren(scrolling(table, "Edges"), more);
    const order = links.reason.length && !run.is_diff ? ", direct and strongest first" : ", strongest first";
    count.textContent = `${whole(shown.length)} of ${whole(allLinks.length)}${by ? "" : order}`;
  }
  refresh();
  const oninput = ({ target }) => {
    tableState.filter = target.value;
    refresh();
  };
  const filter = html("input", {
    id: "filter",
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
    autocomplete: "off",
    value: tableState.filter,
    oninput,
  });
  const save = () =>
    downloadCsv([
      columns.map(({ field }) => field),
      ...shown.map((link) => columns.map(({ value }) => value(link))),
    ]);
  return {
    panel: [
      html(
        "section",
        {},
        html("div", { class: "tools" }, filter, button("Download CSV", save), count),
        run.step && note("An edge has the lag 0. A column that leads itself follows its own past."),
        holder,
      ),
      glossary(),
    ],
  };
}
