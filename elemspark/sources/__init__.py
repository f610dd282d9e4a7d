"""Files and tables in memory as Arrow batches, in chunks that any engine can share out."""
