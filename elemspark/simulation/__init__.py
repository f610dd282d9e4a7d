"""Tables whose true graph is known."""
