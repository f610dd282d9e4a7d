"""How strange new rows are under a model."""
