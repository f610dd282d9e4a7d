"""What `update` keeps in a lake between its runs."""
