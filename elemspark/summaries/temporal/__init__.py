"""The scan under --time and --entity: from rows in order to the sums of each step with its past."""
