"""`spark-submit jobs/sql.py ARGUMENTS` is `elemspark sql ARGUMENTS` on the submitted session."""

import sys

from elemspark.cli import main

if __name__ == "__main__":
    sys.exit(main(["sql", *sys.argv[1:]]))
