"""`spark-submit jobs/diff.py ARGUMENTS` is `elemspark diff ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["diff", *sys.argv[1:]]))
