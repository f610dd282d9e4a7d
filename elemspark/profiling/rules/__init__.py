"""One file for each decision. A rule takes a `Preview`, and returns a list of `Decision`."""
