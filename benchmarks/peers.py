"""Other libraries' answers. `make benchmark-tools` installs them."""

import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

HERE = Path(__file__).parent


def in_r(method, matrix, *arguments):
    rscript = HERE.parent / ".cache/tools" / ("r-glasso" if method == "glasso" else "r-huge") / "bin/Rscript"
    with tempfile.TemporaryDirectory() as folder:
        np.ascontiguousarray(matrix.T, dtype=np.float64).tofile(f"{folder}/in")
        command = [
            rscript,
            HERE / "peers.R",
            method,
            f"{folder}/in",
            f"{folder}/out",
            *matrix.shape,
            *arguments,
        ]
        subprocess.run(list(map(str, command)), check=True)
        return pd.read_csv(f"{folder}/out")


def named(found, names):
    return {
        tuple(sorted((names[i], names[j]))) for i, j in zip(found["i"], found["j"], strict=True) if i != j
    }


def graphical_lasso_cv(frame):
    from sklearn.covariance import GraphicalLassoCV

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        i, j = np.nonzero(GraphicalLassoCV().fit((frame - frame.mean()) / frame.std()).precision_)
    return named({"i": i, "j": j}, frame.columns)
