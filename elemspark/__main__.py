import sys

from elemspark.cli import program

sys.exit(program())
