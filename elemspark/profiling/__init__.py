"""From a sample of the raw rows to the decisions that the flags leave open."""
