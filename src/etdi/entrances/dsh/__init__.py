"""The entrance for DSH (DeepSeek Harness), which decides for etdi's plugin there.

The plugin, called the Bundle, is a little JavaScript in `features/hosts/bundle`. It starts `etdi dsh bridge`, and
sends it each MCP call together with DSH's registry of tools. `bridge.py` answers by asking the gate. `registry.py`
reads that registry, and `servers.py` works out which of etdi's servers a tool belongs to.
"""
