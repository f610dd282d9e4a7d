"""Which links are direct, and which way they point. docs/methods.md has the method."""
