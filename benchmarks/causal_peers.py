"""Other libraries' graphs, each from a matrix of rows: all the pairs that it joins, and its arrows."""

import multiprocessing
import warnings

import numpy as np

from benchmarks.measure import timed

_LAGS = 3


def pc(cells, are_levels):
    from causallearn.search.ConstraintBased.PC import pc

    return _from_marks(
        pc(cells, indep_test="chisq" if are_levels else "fisherz", show_progress=False).G.graph
    )


def boss(cells, are_levels):
    from causallearn.search.PermutationBased.BOSS import boss

    score = "local_score_BDeu" if are_levels else "local_score_BIC_from_cov"
    return _from_marks(boss(cells, score, verbose=False).graph)


def flop(cells, are_levels):
    import flopsearch

    marks = flopsearch.flop(cells, 2.0, restarts=20)
    return np.argwhere(marks), np.argwhere(marks == 1)


def pcmci_plus(cells, are_levels):
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    marks = PCMCI(DataFrame(cells), ParCorr()).run_pcmciplus(tau_max=_LAGS)["graph"]
    return np.argwhere((marks != "").any(axis=2)), np.argwhere((marks == "-->").any(axis=2))


def _from_marks(marks):
    return np.argwhere(marks), np.argwhere((marks == -1) & (marks.T == 1))


def _timed(peer, *arguments):
    warnings.simplefilter("ignore")
    return timed(lambda: peer(*arguments))


def run(peer, frame, limit):
    """Its seconds, pairs and arrows by name; or None if it does not end within the `limit` in seconds.

    The peers take no gaps, so a gap gets its column's median.
    """
    are_levels = not len(frame.select_dtypes("number").columns)
    frame = frame.apply(lambda column: column.factorize()[0]) if are_levels else frame.fillna(frame.median())
    frame = frame.loc[:, frame.std() > 0]
    cells = frame.to_numpy() if are_levels else ((frame - frame.mean()) / frame.std()).to_numpy(float)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        try:
            seconds, found = pool.apply_async(_timed, (peer, cells, are_levels)).get(limit)
        except multiprocessing.TimeoutError:
            return None
    return seconds, *({tuple(frame.columns[pair]) for pair in pairs if pair[0] != pair[1]} for pairs in found)
