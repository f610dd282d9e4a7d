"""What differs between periods and between segments."""
