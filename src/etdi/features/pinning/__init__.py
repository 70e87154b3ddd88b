"""What a local server runs, and what it can reach."""
