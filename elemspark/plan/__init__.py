"""How a table is read, as data."""
