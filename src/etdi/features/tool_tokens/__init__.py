"""A tool can carry an OAuth access token in its definition, by which an identity provider vouches for it.

Where the user has named an issuer for a server, each of its tools needs a valid token from that issuer, for that tool,
with the scopes that its signature declares. `net/oauth` verifies the token, and its `claims.py` holds the rules.
"""
