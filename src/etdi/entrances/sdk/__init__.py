"""etdi as a library, inside an application's client or a provider's server.

For a client, `guard.py` has `etdi.Guard`. It takes each request through the same relay and gate as `etdi run`, by way
of `embedded.py`, which replaces the two transports with function calls. `questions.py` has what the application's user
is asked.

For a provider, `attach.py` adds a manifest's signatures to a server's lists. `provider.py` does that as middleware
(`etdi.Provider`), and also has `etdi.call_tool`. `publisher.py` does it as a process in front of any server (`etdi
publish`).
"""
