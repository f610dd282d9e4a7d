"""Where the work runs: in this process, or on Spark. `base.py` says what both offer."""
