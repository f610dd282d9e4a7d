"""`spark-submit jobs/export.py ARGUMENTS` is `elemspark export ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
