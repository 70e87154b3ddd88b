"""The local web page for reviews, approvals, alerts and the audit log."""
