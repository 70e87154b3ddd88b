"""Sessions: what one user's calls have touched, and how unusual they are."""
