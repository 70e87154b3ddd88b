"""Signed, versioned definitions. `hashes`, `signature`, `origins` and `versions` decide, and do no I/O."""
