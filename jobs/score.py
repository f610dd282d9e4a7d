"""`spark-submit jobs/score.py ARGUMENTS` is `elemspark score ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["score", *sys.argv[1:]]))
