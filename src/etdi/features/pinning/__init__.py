"""The code pin: a local server runs only as the code that the user accepted.

Definitions can stay the same while the code behind them changes. So before a server starts, etdi works out what its
command would run, and describes that in a `CodePin`: the hashes of its files, a package's version and integrity, or an
image's digest. The pin is part of the baseline. If it differs from the accepted one, the server is not started. A
command such as `npx NAME@latest` is rewritten to run the accepted version.
None of the server's code is run to work out the pin.

The *launcher* is the program that a command starts, such as `python`, `npx` or `docker`. The *entry* is the word that
tells it which code to run.

- `feature.py` connects to the gate, and `launch.py` changes the plan for starting a server. Start there.
- `rules.py` defines the pin, and decides which differences between two pins are changes. It does no I/O.
- `commands.py` parses a command line, with `options.py` and the tables in `launchers.py`. `context.py` adds its folder
  and its environment.
- `pin.py` builds the pin. For a package or an image it uses `packages.py`, and `installed.py` for one that the launcher
  would not fetch. For code on the disk, `files.py` finds the entry point, with `python.py` for Python's rules, and
  `tree.py` collects and hashes the files that belong to it, less those that `project_tests.py` leaves out.
- `arguments.py` and `loaders.py` pick the arguments and the variables that count. `wrappers.py` recognises a script
  that only starts another server. `first_format.py` reads a command as an older pin did.
- `review.py` makes the notes for a review.
"""
