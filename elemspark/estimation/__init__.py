"""From a summary to a model. `fit.py` has the order of the steps."""
