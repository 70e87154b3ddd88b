"""Approvals: a person lets one call through, once."""
