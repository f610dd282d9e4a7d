"""From users' tables to batches: which columns to take, and how to decode them. Nothing here imports
Spark.
"""
