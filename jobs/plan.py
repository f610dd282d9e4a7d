"""`spark-submit jobs/plan.py ARGUMENTS` is `elemspark plan ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["plan", *sys.argv[1:]]))
