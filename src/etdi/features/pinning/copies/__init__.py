"""Private copies of locked packages, and the data that servers write beside their code.

Each package has one folder in etdi's home, `packages/KIND-NAME-DIGEST`:

    copies/ID/        an installed tree. The server starts from here
    copies/ID.json    the hash of each of its files. It is written last, so a copy without one is unfinished
    copies/ID.use     locked by each process that installs or runs the copy
    data/             the files that the server has written, whichever version wrote them
    kept/             files that had to make way. etdi never deletes these
    ledger.json       which server uses which copy, and what was last seen of each data file

- `start.py` makes a copy ready for a start, and `folder.py` has what it does to the folder. Begin there.
- `manifest.py` hashes and verifies a copy, and `rules.py` tells code from data.
- `data.py` carries data between the copies and the launcher's folders, and `handback.py` returns it at `unprotect`.
- `upkeep.py` removes the copies that no pin names. `holds.py` has the locks between processes.
"""
