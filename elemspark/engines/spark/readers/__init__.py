"""The two ways in which rows reach Python tasks, and the choice between them."""
