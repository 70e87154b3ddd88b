"""The sandbox confines a local server with `sandbox = true` to the files, hosts and variables that it was granted.

It works only on Linux. bubblewrap gives the server a file system of its own and no network. Where hosts are granted,
the server reaches them through sandbox-runtime's filtering proxy. A server that cannot be confined is not started.

- `grants.py` sorts the permissions, which come from etdi.toml and from accepted signatures.
- `plan.py` works out a server's sandbox. `paths.py` finds the paths to show and to hide, `installs.py` installs a
  package beforehand, and `layout.py` turns the paths into bubblewrap's options.
- `link.py` starts the process, and `network.py` runs the proxy (`proxy.mjs`) and records what it blocked.
- `inside.py` runs in the sandbox, where a server's nested calls need a channel to the gateway.
- `proposal.py` suggests permissions for `etdi sandbox`. `engines.py` and `doctor.py` find what is not installed.
"""
