"""Runs and saved statistics in storage. Nothing here imports Spark."""
