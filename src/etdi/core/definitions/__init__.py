"""What a server defines, what the user accepted, and how the two compare. Nothing here does input or output.

A `Snapshot` holds all that a server defines for one `View`, which is one kind of client. A `Baseline` holds the
snapshots that the user accepted. A `ServerState` adds what was last seen, which is what a review shows. A `Comparison`
sets a connection's live snapshot against the baseline, and says what may be shown and used.
"""
