"""The default method: screen for candidates, then regress stepwise on them."""
