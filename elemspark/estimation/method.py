"""How a summary is to be fitted, as opposed to how its table was read."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from elemspark.covariance.solvers import Solver
from elemspark.estimation.adjust.residual_covariance import ResidualCovariance
from elemspark.estimation.direction.knowledge import Rule
from elemspark.estimation.elementary.shrinkage import Stage, run_here
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.plan.decision import Decision

FactorRule = Callable[[ResidualCovariance, EdgeCriteria], tuple[list[Decision], ResidualCovariance]]


@dataclass(frozen=True)
class Elementary:
    """The options of the paper's estimators. `given` names those that the user set."""

    lam: float | None
    nu: float | None
    ridge: float | None
    standardize: bool
    rho: float
    pseudocount: float
    penalty: str
    group_norm: float
    given: frozenset[str]


@dataclass(frozen=True)
class Method:
    """Without `elementary` it is the default method. `stage` runs the last step of the elementary one."""

    criteria: EdgeCriteria
    max_levels: int
    solver: Solver
    elementary: Elementary | None = None
    stage: Stage = run_here
    factor_rule: FactorRule | None = None  # where the number of factors is left open
    known: Sequence[Rule] | None = None  # with rules, or an empty list of them, arrows are drawn
