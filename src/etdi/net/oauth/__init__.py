"""Tokens from an identity provider: fetching them, and checking them."""
