"""What would make a graph mislead, told as notices that name the cause, the columns and the remedy."""
