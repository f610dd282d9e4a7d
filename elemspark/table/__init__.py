"""What a column is, and how Arrow becomes batches."""
