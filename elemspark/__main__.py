import sys

from elemspark.cli import main

sys.exit(main())
