"""A network as a page or a file for other tools."""
