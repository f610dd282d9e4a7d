"""Statistics in, network out. Nothing here imports Spark."""
