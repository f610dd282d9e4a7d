"""`spark-submit jobs/simulate.py ARGUMENTS` is `elemspark simulate ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["simulate", *sys.argv[1:]]))
