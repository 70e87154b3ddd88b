"""Chains limit nested calls: which tool may call which, how deep, and how often.

Each allowed call gets a token in its `_meta`, which is good until the call ends. A tool passes that token on with the
calls that it makes. The gate that receives such a call finds the calling tool by the token, and so knows the whole
chain back to the user. A call that comes from a tool without a token is denied.

- `settings.py` reads `chains.json`, and `rules.py` applies it, with no I/O.
- `tokens.py` stores the running calls, and `rates.py` how often each tool called each other.
- `processes.py` tells whether a server started this process, and `feature.py` joins it all to the gate.
"""
