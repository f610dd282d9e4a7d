"""Variables, their blocks of features, and the parameters that describe them."""
