"""What is asked of networks once they are fitted: differences and scores."""
