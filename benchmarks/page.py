"""Write the tables of docs/performance.md from results.json. With --measure, run the benchmarks first.

A table stands under a line `<!-- NAME -->`, and is the one that its benchmark printed.
"""

import argparse
import json
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGE, RESULTS = ROOT / "docs/performance.md", ROOT / "benchmarks/results.json"

# Each benchmark's arguments, and the names of its tables in the order in which it prints them.
BENCHMARKS = {
    "scan": ("stages", "scan", "mllib"),
    "rounding": ("rounding",),
    "sample": ("sample",),
    "plans cost": ("planning",),
    "lakes tables": ("tables",),
    "lakes s3": ("s3",),
    "cliffs": ("refits", "cliffs"),
    "scaling": ("fixed", "growth"),
    "checksums": ("checksums",),
    "series peer lags scale": ("pcmci", "lags", "series-memory", "series"),
    "accounting cost": ("accounting",),
    "nightly update nights sizes": ("update", "nights", "slices"),
    "monitoring cost": ("monitoring",),
    "solve": ("small-solve", "solve"),
    "directions speed": ("directions",),
    "width": ("width",),
    "width 500x1000000": ("million",),
    "cluster speedup": ("speedup",),
    "cluster tasks": ("tasks",),
    "footers": ("footers",),
}
MARKED = re.compile(r"^<!-- ([a-z0-9-]+) -->\n\n(?:\|.*\|\n)*", re.MULTILINE)
_TABLE = re.compile(r"(?:^\|.*\|\n)+", re.MULTILINE)


def machine():
    """What must be the same for all the figures of the page."""
    import numpy  # noqa: F401 - which loads its BLAS
    from threadpoolctl import threadpool_info

    from elemspark.util.machine import cores, memory_bytes

    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    [blas, *_] = (library for library in threadpool_info() if library["user_api"] == "blas")
    libraries = ", ".join(
        f"{name} {version(name)}" for name in ("pyspark", "pyarrow", "numpy", "onnxruntime")
    )
    return {
        "processor": f"{cores()} cores of {named[1] if named else platform.machine()}",
        "memory": f"{memory_bytes() / 2**30:.0f} GiB",
        "BLAS": f"{blas['internal_api']}, with its {blas.get('architecture')} kernels",
        "libraries": libraries,
    }


def measured(benchmark):
    """Its tables by name. Delta Lake and Iceberg need the older Spark that the Makefile has."""
    module, *words = benchmark.split()
    command = [sys.executable, "-m", f"benchmarks.{module}", *words]
    if module == "lakes":
        command = ["make", "--silent", f"benchmark-{words[0]}"]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | {"PATH": path}, stdout=subprocess.PIPE, text=True, check=True
    )
    print(done.stdout, flush=True)
    tables = (table.splitlines() for table in _TABLE.findall(done.stdout))
    return dict(zip(BENCHMARKS[benchmark], tables, strict=True))


def rendered(page, results):
    """The page with each of its tables replaced. One that has no result is an error."""
    facts = [f"| {name} | {value} |" for name, value in results["machine"].items()]
    tables = {"machine": ["| machine | |", "| --- | --- |", *facts], **results["tables"]}
    if absent := set(MARKED.findall(page)) - tables.keys():
        sys.exit(f"No result yet for {', '.join(sorted(absent))}. Run with --measure.")
    return MARKED.sub(lambda found: "\n".join([f"<!-- {found[1]} -->\n", *tables[found[1]], ""]), page)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--measure",
        nargs="*",
        metavar="BENCHMARK",
        choices=[*BENCHMARKS, []],
        help="these benchmarks, or else all that have no result from this machine",
    )
    chosen = parser.parse_args().measure
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {"machine": None}
    if chosen is not None:
        if results["machine"] != (here := machine()):
            if chosen and results["machine"]:
                sys.exit("The other results are from another machine. Give --measure alone, to run them all.")
            results = {"machine": here, "tables": {}}
        for benchmark in chosen or [
            one for one, names in BENCHMARKS.items() if names[0] not in results["tables"]
        ]:
            results["tables"] |= measured(benchmark)
            RESULTS.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n")
    PAGE.write_text(rendered(PAGE.read_text(), results))


if __name__ == "__main__":
    main()
