"""The baseline check lets an operation pass only if the definition that it uses is one that the user accepted.

The comparison itself is in `core/definitions/comparison.py`, because the relay also needs it to filter the host's
lists. `rules.py` says which part of the comparison each kind of operation rests on.
"""
