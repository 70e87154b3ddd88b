"""Asks before a credential goes to a server other than the one that it came from, and masks it wherever it is shown.

A credential is known by its shape, or by its value: each gateway notes the secret variables of its environment, and the
credentials in its server's results. `etdi.core.scanning` finds them, also when they are encoded.

- `rules.py` decides whether a credential may go to a server, and masks. It does no I/O.
- `known.py` stores the keyed digests of known credentials, with where each came from.
- `feature.py` joins them to the gate.
"""
