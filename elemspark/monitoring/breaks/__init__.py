"""When the relations of a long table changed, and whose."""
