"""`spark-submit jobs/report.py ARGUMENTS` is `elemspark report ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["report", *sys.argv[1:]]))
