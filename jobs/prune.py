"""`spark-submit jobs/prune.py ARGUMENTS` is `elemspark prune ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["prune", *sys.argv[1:]]))
