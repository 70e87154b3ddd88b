"""The sandbox confines a local server with `sandbox = true` to the files, hosts and variables that it was granted.

It works only on Linux. bubblewrap gives the server a file system of its own and no network. Where hosts are granted,
the server reaches them through the gateway's filtering proxy. A server that cannot be confined is not started.

- `grants.py` sorts the permissions, which come from etdi.toml and from accepted signatures.
- `plan.py` works out a server's sandbox, and `listing.py` a disposable one for code that is not accepted yet.
  `program.py` has the command that runs inside, `paths.py` finds the paths to show and to hide, `git.py` adds what a
  repository needs, and `layout.py` turns all that into bubblewrap's options.
- `link.py` starts the process, and `network.py` is the proxy, which records what it blocked.
- `inside.py` runs in the sandbox, where a server's nested calls need a channel to the gateway.
- `proposal.py` and `trial/` suggest permissions for `etdi sandbox`, and `caution.py` knows those that it must not.
- `engines.py` and `doctor.py` find what is not installed.
"""
