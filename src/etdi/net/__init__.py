"""Asking other machines: one bounded fetch, one cache of downloads, and the keys and tokens that vouch for answers."""
