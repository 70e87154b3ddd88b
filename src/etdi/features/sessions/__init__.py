"""A session follows one user's calls across all servers and gateways, until they pause or the user ends it.

It remembers which labels the calls have touched, for the flow rule and for policy. Where a policy, a chain or the user
wants it, each call also gets a risk score, which says how unusual it is for this user.
The score denies nothing by itself.

- `rules.py` has the session as a value, and `storage.py` keeps sessions in the store.
- `anomaly.py` computes the score from the `traits.py` of a call, and `history.py` stores what it has learned.
- `feature.py` joins sessions to the gate, and `scoring.py` adds the score.
"""
