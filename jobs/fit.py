"""`spark-submit jobs/fit.py ARGUMENTS` is `elemspark fit ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["fit", *sys.argv[1:]]))
