"""What gaps, skew and rare levels cost the evidence. Equation numbers are those of docs/inference.md."""

from __future__ import annotations

import numpy as np
from scipy import special

from elemspark.covariance.problems import Problem
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Floats, starts

# Below these the Poisson and the normal tail agree: a z of 1, and a count within 1% of its mean.
_LEAST_Z, _LEAST_DEPARTURE = 1.0, 0.01
_UNDERFLOW = 1e-300
_RARE = 5  # the product of rarities from which --min-weight is a floor on the relative risk


def shared_rows(problem: Problem, shapes: Shapes) -> Floats:
    """The rows that each member's test with the target counts: n π_st / (π_s π_t), equation 4. (members,)

    π is the share of rows in which a variable, or both, are observed. What each loses alone is in its excess.
    """
    if problem.local.overlap is None:
        return np.full(len(problem.members), float(shapes.n_rows))
    first_features = starts(shapes.widths[problem.members])[:-1]
    return np.asarray(shapes.n_rows * problem.local.overlap[0, first_features])


def missing_excess(problem: Problem, shapes: Shapes) -> Floats | None:
    """E of equation 5 (features x features), or None with no gap: E = R ∘ (overlap − 1) ∘ κκᵀ.

    Gaps add bᵀEb to the variance of a residual with coefficients b. For normal data, a feature adds
    b² (1/π − 1). A rare level rests on a few rows, so a gap costs it more: by Cauchy and Schwarz, up to the
    root of its kurtosis, which is κ² = √(γ² + 1) for a skewness γ.
    """
    if problem.local.overlap is None or problem.local.excess is not None:
        return problem.local.excess
    return problem.local.missing_excess(shapes.kappa(problem.members))


def tempered(correlation: Floats, n_rows: Floats, skew_product: Floats) -> Floats:
    """Correlations cut to what they are worth where both variables are skewed: equation 7. Any shape.

    For two rare events the sum of products is a count whose mean, μ = n / (γ₁γ₂)², is the expected number of
    coincidences. Its tail is Poisson's, far heavier than the normal one; each correlation is cut to the
    value whose normal tail equals it. For a symmetric variable μ is infinite and nothing changes.
    """
    root_n, departure = np.sqrt(n_rows), correlation * skew_product
    z = correlation * root_n
    skewed = np.flatnonzero((departure > _LEAST_DEPARTURE) & (np.abs(z) > _LEAST_Z))
    if not len(skewed):
        return correlation
    z, departure = np.abs(z.take(skewed)), departure.take(skewed)
    mean = (z / departure) ** 2
    count = mean * (1 + departure)
    tail = special.gammainc(count, mean)
    inflation = -special.ndtri(tail)
    if (far := tail <= _UNDERFLOW).any():
        inflation[far] = np.sqrt(2 * (count * np.log1p(departure) - count + mean)[far])
    out = correlation.copy()
    out.flat[skewed] *= np.clip(inflation / z, 0, 1)
    return out


def least_weight(min_weight: float, rarity: Floats) -> Floats:
    """The floor for pairs whose two rarities have this product: equation 22. Any shape.

    Rare events have a small correlation however strong the effect: the relative risk is about 1 + 4r·rarity.
    """
    return np.asarray(min_weight * np.minimum(_RARE / rarity, 1))


def residual_skewness(skewness: Floats, unexplained: Floats) -> Floats:
    """The skewness of what is left of a level: √((γ² + 4)/v − 4), equation 10. Any shape.

    A level that the others nearly determine leaves a residual that is rarer than the level itself.
    """
    return np.asarray(np.sqrt((skewness**2 + 4) / np.minimum(unexplained, 1) - 4))


def skew_factor(r: Floats, first: Floats, second: Floats, n_categorical: int) -> Floats:
    """What skew multiplies the variance of Fisher's z by: equation 11. The arrays broadcast.

    `first` and `second` are the sizes of the skewnesses, and `n_categorical` of the two ends are categories.
    The term |r| γ₁γ₂ is the Poisson variance behind `tempered`; the others come from the delta method.
    """
    factor = 1 + np.abs(r) * first * second
    if n_categorical == 2:
        return np.asarray(factor / (1 - r**2))
    if n_categorical == 1:
        return np.asarray(factor + r**2 * (first**2 + second**2) / 4)
    return np.asarray(factor)
