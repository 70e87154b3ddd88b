"""A trial start, from which `etdi sandbox` learns what a server needs.

The server runs in a disposable sandbox with no network, and each of its tools is called once with made-up arguments.
Nothing that it does there lasts. The server chooses all that is seen, so the result is only ever a proposal.

- `watching.py` makes that sandbox and collects what happens in it. `syscalls.py` reads strace's output.
- `samples.py` makes up the arguments, and `variables.py` finds the variables that the server's code mentions.
- `needs.py` turns what was seen into permissions. `entrances/trial.py` talks to the server.
"""
