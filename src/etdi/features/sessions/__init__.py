"""A session follows one user's calls across all servers and gateways, until they pause or the user ends it.

It serves two purposes. The data-flow rule stops a tool that can send data out, once the session has read both untrusted
text and private data. And each call gets a risk score, which says how unusual it is for this user. The score denies
nothing by itself: it is recorded, and a policy can read it in `context.session`.

- `rules.py` has the session as a value and the data-flow rule, and `storage.py` keeps sessions in the store.
- `anomaly.py` computes the score from the `traits.py` of a call, and `history.py` stores what it has learned.
- `feature.py` joins these to the gate, and `review.py` suggests labels for tools.
"""
