"""`etdi serve`: the gate over HTTP, for many users and servers at once."""
