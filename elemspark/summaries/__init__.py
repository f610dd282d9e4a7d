"""Mergeable summaries of rows. Nothing here imports Spark."""
