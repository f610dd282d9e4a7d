import sys
import sysconfig

import pyarrow.parquet as pq
import pytest

import elemspark
from tests.integration.services import BIN, run
from tests.samples import ROOT, assert_same_network, planted


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_outside_the_checkout(tmp_path, source):
    """The wheel brings all its dependencies; the second environment borrows them, to save minutes."""
    run([sys.executable, "-m", "venv", tmp_path / "env"])
    if source == "wheel":
        run([BIN / "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT])
        requirement = next(tmp_path.glob("*.whl"))
    else:
        next(tmp_path.glob("env/lib/*/site-packages")).joinpath("libraries.pth").write_text(
            sysconfig.get_path("purelib")
        )
        requirement = f"git+file://{ROOT}"
    run(
        [
            tmp_path / "env/bin/pip",
            "install",
            "--no-compile",
            *["--no-deps", "--ignore-installed"] * (source == "git"),
            requirement,
        ]
    )
    table = planted()[0]
    pq.write_table(table, tmp_path / "t.parquet")
    run([tmp_path / "env/bin/elemspark", "fit", "t.parquet", "--out", "lake"], cwd=tmp_path)
    run([tmp_path / "env/bin/elemspark", "report", "lake", "--out", "page.html"], cwd=tmp_path)
    assert_same_network(elemspark.load(tmp_path / "lake"), elemspark.fit(table))


def test_the_demo_finds_the_planted_edges():
    printed = run(["make", "demo"], cwd=ROOT).stdout
    planted_edges, found, false_edges = map(int, printed.split("false_edges\n")[-1].split()[:3])
    assert found >= 0.95 * planted_edges and false_edges <= 0.1 * found
