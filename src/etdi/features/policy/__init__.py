"""Deciding a call by the user's policy. `decider.py` holds the steps."""
