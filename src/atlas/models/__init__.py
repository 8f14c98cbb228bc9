"""Networks and their weights, for inference."""
