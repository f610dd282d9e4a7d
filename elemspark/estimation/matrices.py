"""A run's tables as the matrices of a Gaussian model, in the order of its variables."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import linalg, sparse

from elemspark.covariance.selection import definite, selected
from elemspark.model.model import Model
from elemspark.util.arrays import Floats, Sparse
from elemspark.util.errors import InputError, listing

MAX_DENSE = 20_000  # variables in a covariance matrix, which then takes 3 GiB


def of_pairs(model: Model, table: str, column: str) -> Sparse:
    """Symmetric, and 0 where the column is null."""
    names, edges = pa.array(model.variables, pa.string()), model.tables[table]
    i, j = (pc.index_in(edges[end], names).to_numpy() for end in ("source", "target"))
    values, where = edges[column].fill_null(0).to_numpy(), (np.concatenate([i, j]), np.concatenate([j, i]))
    return sparse.csr_array((np.tile(values, 2), where), shape=(len(names), len(names)))


def precision(model: Model, with_unconfirmed: bool = False) -> Sparse:
    """Where a run has no covariances, its estimate is only made definite."""
    nodes = model.modelled_nodes
    if nodes["theta"].null_count:
        raise InputError(
            "Only a fit of plain numeric columns has a precision matrix. Use adjacency() or potentials."
        )
    if bent := sorted(model.fitted_plan.bent if model.fitted_plan.has_decided("transform") else ()):
        raise InputError(
            f"The plan transformed {listing(bent, 4)}, so the model is not in the data's units. Fit with "
            'transform="none" for those; or with transform="rank" for the matrices of normal scores.'
        )
    estimate = sparse.csr_array(of_pairs(model, "edges", "theta") + sparse.diags(nodes["theta"].to_numpy()))
    if model.run["method"] != "refit":
        return estimate
    if not len(model.tables["covariances"]) and model.run["n_edges"]:
        return definite(estimate)
    std = pc.coalesce(nodes["innovation_std"], nodes["std"]).to_numpy()
    known = of_pairs(model, "covariances", "covariance")
    known = known if with_unconfirmed else known * (of_pairs(model, "edges", "theta") != 0)
    return selected(estimate, sparse.csr_array(known + sparse.diags(std**2)))


def covariance(model: Model) -> Floats:
    """Θ⁻¹ + LLᵀ, where Θ also has the pairs that the sums proposed and the rows left unconfirmed."""
    if model.run["n_variables"] > MAX_DENSE:
        raise InputError(
            f"A dense covariance matrix has at most {MAX_DENSE:,} variables, and this network has "
            f"{model.run['n_variables']:,}. Use precision() and `loadings`."
        )
    theta = precision(model, with_unconfirmed=True)
    try:
        factor = linalg.cho_factor(theta.toarray(), overwrite_a=True)
    except linalg.LinAlgError:
        raise InputError(
            "This precision matrix is not positive definite, so it has no covariance. Fit with the default "
            "method, or raise `lam`."
        ) from None
    matrix, table = (
        linalg.cho_solve(factor, np.eye(theta.shape[0]), overwrite_b=True),
        model.tables["loadings"],
    )
    loadings = np.zeros((len(matrix), len(table["factor"].unique())))
    rows = pc.index_in(table["name"], pa.array(model.variables, pa.string())).to_numpy()
    loadings[rows, table["factor"].to_numpy() - 1] = table["loading"].to_numpy()
    return np.asarray((matrix + matrix.T) / 2 + loadings @ loadings.T)
