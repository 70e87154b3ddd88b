"""Labels say what an operation does with data: `private`, `untrusted`, `egress` and `destructive`.

They are inferred from the accepted definitions by `etdi.core.labels`, unless a `[tools]` table gives them. This feature
denies nothing. It tells the checks after it: sessions, the flow rule, secrets and policy.

- `rules.py` chooses the labels of a tool or a resource, and narrows them to one call. It does no I/O.
- `review.py` shows them in a review.
"""
