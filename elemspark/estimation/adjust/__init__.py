"""What is taken out of the covariances before the graph is sought."""
