"""The one result type."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.estimation import matrices
from elemspark.jobs.explain import explained
from elemspark.jobs.launch import as_input, located
from elemspark.jobs.score import scored
from elemspark.lake.runs import Lake
from elemspark.model.directness import direct_first, explanations
from elemspark.model.model import Model
from elemspark.options.settings import EXPLAIN_SETTINGS, SCORE_SETTINGS, Settings
from elemspark.options.values import split_names
from elemspark.report.output import require_page
from elemspark.util.arrays import Floats, Sparse
from elemspark.util.files import Files

if TYPE_CHECKING:
    import networkx
    import pandas
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False, eq=False)
class Network(Model):
    """Which columns depend directly on which. `fit`, `diff` and `load` each return one.

    Attributes
    ----------
    edges, leads, arrows, episodes, nodes, plan, segments, loadings, levels, potentials
        The lake's tables, in pandas. `tables` has all of them in Arrow.
    run
        The row of `runs`, such as `n_rows` and `n_edges`.
    notices, diagnostics
        What the job had to tell, as text and as data.

    Examples
    --------
    The examples of the methods use this `network` and these `rows`.

    >>> import elemspark, numpy, pandas
    >>> cells = numpy.random.default_rng(0).normal(size=(1000, 3)).cumsum(axis=1)
    >>> rows = pandas.DataFrame(cells, columns=["rain", "wet", "slips"])
    >>> network = elemspark.fit(rows)
    >>> network
    <Network: 3 variables, 2 edges, from 1,000 rows>
    """

    _lake: str | None = None  # that it was loaded from, whose other runs its report shows

    @classmethod
    def from_model(cls, model: Model, lake: str | None = None) -> Network:
        return cls(model.tables, model.run, lake)

    @property
    def edges(self) -> pandas.DataFrame:
        """One row an edge, strongest first."""
        return self.tables["edges"].drop_columns(self._unused).to_pandas()

    @property
    def leads(self) -> pandas.DataFrame:
        """Under `time`: `source` at `lag` steps back predicts `target`. Strongest first."""
        return self.tables["leads"].drop_columns(self._of_a_diff).to_pandas()

    @property
    def arrows(self) -> pandas.DataFrame:
        """Under `directions`: `source` acts on `target`. Surest first."""
        return self.tables["arrows"].to_pandas()

    @property
    def episodes(self) -> pandas.DataFrame:
        """From `update`: the episodes of alarms in its new rows, gravest first."""
        return self.tables["episodes"].to_pandas()

    @property
    def segments(self) -> pandas.DataFrame:
        """Under `by`: each segment's own edges."""
        return self.tables["segments"].drop_columns(self._of_a_diff).to_pandas()

    @property
    def loadings(self) -> pandas.DataFrame:
        """Under `factors`: how far one deviation of each factor moves each column, or a `level`'s share."""
        table = self.tables["loadings"]
        return table.drop_columns(["level"] * (table["level"].null_count == len(table))).to_pandas()

    @property
    def plan(self) -> pandas.DataFrame:
        """How the table was read: one row a decision, with its `origin` and its `reason`."""
        return self.tables["plan"].to_pandas()

    @property
    def nodes(self) -> pandas.DataFrame:
        """One row an input column, used or not."""
        return self.tables["nodes"].to_pandas()

    @property
    def levels(self) -> pandas.DataFrame:
        return self.tables["levels"].to_pandas()

    @property
    def potentials(self) -> pandas.DataFrame:
        return self.tables["potentials"].to_pandas()

    def neighbours(self, name: str) -> pandas.DataFrame:
        """List one variable's edges: the direct ones first, and each kind strongest first.

        Parameters
        ----------
        name
            A column of the fitted table.

        Returns
        -------
        pandas.DataFrame
            The other end as `neighbour`, the columns of `edges`, and as `why` the words that explain an
            edge that is not direct.

        Examples
        --------
        >>> list(network.neighbours("wet").neighbour)
        ['slips', 'rain']
        """
        self.require_column(name)
        edges = self.tables["edges"].filter((pc.field("source") == name) | (pc.field("target") == name))
        edges = direct_first(edges)
        incident = edges.drop_columns(self._unused).append_column("why", explanations(edges)).to_pandas()
        incident.insert(0, "neighbour", incident.target.where(incident.source == name, incident.source))
        return incident

    def score(
        self,
        data: Any,
        keep: str | Sequence[str] = (),
        *,
        names: Iterable[object] | None = None,
        **settings: Any,
    ) -> Any:
        """Say how strange each row of a table is, and which of its cells make it so.

        Parameters
        ----------
        data
            A table with the network's columns, in any form that `fit` takes.
        keep
            The columns to copy to the result: names, with * and ? as wildcards.
        names
            The names of a matrix's columns.
        **settings
            The options of `elemspark score`, such as `alarm_rate=0.001` or `where="day = '2026-03-02'"`.

        Returns
        -------
        DataFrame
            The `keep` columns, `score`, `top_variables`, `top_shares` and `alarm`. It is Spark's for a
            Spark DataFrame, and otherwise pandas.

        Examples
        --------
        >>> scores = network.score({"rain": [0.0, 0.0], "wet": [0.0, 0.0], "slips": [0.0, 6.0]})
        >>> int(scores.score.idxmax())
        1
        """
        checked = Settings.validated(settings, only=SCORE_SETTINGS)
        return scored(self, as_input(data, names), split_names(keep), checked)

    def explain(
        self,
        data: Any,
        group: str | None = None,
        *,
        report: str | os.PathLike[str] | None = None,
        names: Iterable[object] | None = None,
        **settings: Any,
    ) -> pandas.DataFrame:
        """Rank the variables that broke in an incident, with those that broke first above their followers.

        Parameters
        ----------
        data
            The incident's rows, in any form that `fit` takes.
        group
            A regular expression that finds a service or a host in each name. Those are then ranked.
        report
            A file to write a page to. Its name must end in .html.
        names
            The names of a matrix's columns.
        **settings
            The options of `elemspark explain`, such as `known` and `where`.

        Returns
        -------
        pandas.DataFrame
            `name`, `severity`, `kind` and `since`, with the likeliest cause first. Only those that stand out
            have a `kind`. Rows that follow the model give an empty table.

        Examples
        --------
        >>> incident = rows.assign(slips=rows.slips + 8 * (rows.index >= 600))
        >>> print(*network.explain(incident).loc[0, ["name", "kind", "since"]])
        slips level 600
        """
        from pandas import Int64Dtype

        from elemspark.report.incident import write_explanation

        checked, page = Settings.validated(settings, only=EXPLAIN_SETTINGS), page_place(report)
        found = explained(self, as_input(data, names), group, checked, bool(page))
        if page:
            write_explanation(found, *page)
        return found.to_table().drop_columns("follows").to_pandas(types_mapper={pa.int64(): Int64Dtype()}.get)

    def report(self, path: str | os.PathLike[str], focus: str | None = None) -> None:
        """Write the explorer, one HTML page that works offline.

        Parameters
        ----------
        path
            The file to write. Its name must end in .html.
        focus
            The variable at which the page opens. By default it opens at the overview.

        Examples
        --------
        >>> network.report("network.html", focus="wet")
        """
        from elemspark.report.page import write_page

        write_page(self, *located(path), focus, Lake(*located(self._lake)) if self._lake else None)

    def plot(self, focus: str | None = None) -> Figure:
        """Draw the network as a Matplotlib figure.

        Parameters
        ----------
        focus
            A variable to draw among its neighbours. By default the whole network is drawn.

        Examples
        --------
        >>> network.plot(focus="wet").savefig("wet.png")
        """
        from elemspark.report.figure import figure

        return figure(self, focus)

    def adjacency(self) -> Sparse:
        """Make a symmetric SciPy CSR array of the weights, in the order of `variables`.

        Examples
        --------
        >>> (network.adjacency().toarray() != 0).astype(int).tolist()
        [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
        """
        return matrices.of_pairs(self, "edges", "weight")

    def precision(self) -> Sparse:
        """Make the precision matrix of what any factors leave, in the data's units, as a SciPy CSR array.

        Under the default method it is positive definite, and the most likely one on the found graph.

        Examples
        --------
        >>> network.precision().toarray().round().tolist()
        [[2.0, -1.0, 0.0], [-1.0, 2.0, -1.0], [0.0, -1.0, 1.0]]
        """
        return matrices.precision(self)

    def covariance(self) -> Floats:
        """Make the model's covariance matrix, factors included, as a NumPy array.

        It also keeps the pairs that the rows could not confirm as edges, since unsure does not mean zero.

        Examples
        --------
        >>> network.covariance().diagonal().round().tolist()
        [1.0, 2.0, 3.0]
        """
        return matrices.covariance(self)

    def to_networkx(self, directed: bool | None = None) -> networkx.Graph:
        """Make a graph whose nodes and edges have their tables' values. Weights can be negative.

        Parameters
        ----------
        directed
            Whether to make an acyclic `DiGraph` of the `arrows`, and not a `Graph` of the `edges`. By default
            that is done where the fit had `directions`.

        Examples
        --------
        >>> network.to_networkx().degree["wet"]
        2
        >>> list(elemspark.fit(rows, known=[("rain", "wet")]).to_networkx().edges)
        [('rain', 'wet'), ('wet', 'slips')]
        """
        from elemspark.report import graphs

        is_directed = self.has_directions if directed is None else directed
        return graphs.of_arrows(self) if is_directed else graphs.of_edges(self)

    def save(self, lake: str | os.PathLike[str]) -> str:
        """Publish this network as a new run of a lake. No earlier run is touched.

        Parameters
        ----------
        lake
            A lake, or a new or empty folder.

        Returns
        -------
        str
            The id of the run.

        Examples
        --------
        >>> run_id = network.save("lake")
        >>> len(elemspark.load("lake", run=run_id).edges)
        2
        """
        return Lake(*located(lake)).publish(self)

    def __repr__(self) -> str:
        leads = " {n_leads:,} leads in steps of {step}," if self.run["step"] else ""
        text = f"<Network: {{n_variables:,}} variables, {{n_edges:,}} edges,{leads} from {{n_rows:,}} rows>"
        return text.format(**self.run)

    def _repr_html_(self) -> str:
        from elemspark.report.page import for_a_notebook

        return for_a_notebook(self)

    @property
    def _unused(self) -> list[str]:
        """The columns of `edges` that this kind of run leaves empty."""
        return ["q_differs"] * (self.run["n_segments"] is None) + self._of_a_diff

    @property
    def _of_a_diff(self) -> list[str]:
        """The columns that other runs do not use."""
        return [] if self.run["kind"] == "diff" else ["weight_before", "weight_after"]


def page_place(path: str | os.PathLike[str] | None) -> tuple[Files, str] | None:
    """Where a page is to be written, if one is. It is refused before any scan."""
    return None if path is None else require_page(*located(path))
