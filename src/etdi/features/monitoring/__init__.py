"""Alerts, and what can be read out of the audit log."""
