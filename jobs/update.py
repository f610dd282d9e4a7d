"""`spark-submit jobs/update.py ARGUMENTS` is `elemspark update ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["update", *sys.argv[1:]]))
