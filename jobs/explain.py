"""`spark-submit jobs/explain.py ARGUMENTS` is `elemspark explain ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["explain", *sys.argv[1:]]))
