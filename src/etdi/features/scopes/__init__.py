"""A signed-in caller needs every OAuth scope that a tool's signature lists among its permissions.

The check follows the chain check, because a nested call needs the scopes twice: of the tool that makes it, and of the
user who began the chain. `etdi serve` turns a denial into an HTTP challenge, so that the host can ask for more scopes.
"""
