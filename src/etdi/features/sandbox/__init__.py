"""Enforcing permissions, with bubblewrap and sandbox-runtime. Only a server with `sandbox = true` loads this."""
