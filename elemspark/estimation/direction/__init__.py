"""Which links are direct, and which way they point. docs/directions.md has the method."""
