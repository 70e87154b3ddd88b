"""Requests to other machines, and the keys and tokens that vouch for what they answer.

`fetch.py` makes each request that has one bounded answer: to an identity provider, a key set, a certificate authority,
OPA or a webhook. The link to a remote MCP server holds streams open, so it has a client of its own in
`transports/remote`. Both follow the same two rules: `tls.py` says which certificate authorities are trusted, and
`proxy.py` says which proxy carries a request.

`cache.py` remembers what was downloaded, and for how long it may be used. `keys.py` reads and makes the keys that sign
tools and policies. `oauth` fetches and verifies an identity provider's tokens. `variables.py` reads a client's secret.

An HTTP library is slow to import, so code that every gateway loads imports `fetch.py` only when it makes a request.
"""
