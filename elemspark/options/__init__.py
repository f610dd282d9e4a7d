"""What users may set, by flag, in a file or from Python."""
