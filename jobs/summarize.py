"""`spark-submit jobs/summarize.py ARGUMENTS` is `elemspark summarize ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["summarize", *sys.argv[1:]]))
