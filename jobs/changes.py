"""`spark-submit jobs/changes.py ARGUMENTS` is `elemspark changes ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["changes", *sys.argv[1:]]))
