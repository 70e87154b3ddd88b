"""The flow rule: once a session has read untrusted content and private data, a call that sends data out asks first.

A leak needs three things: untrusted text to steer the model, private data to leak, and a way out. The rule does not
judge whether a text is an attack, since that can be reworded. It asks where the data is going. There is no question if
every destination is this machine or one that the user has allowed, or if the call only follows a link exactly as a
result gave it: such a link can carry nothing of the model's. Nor is there one for writing to the repository or channel
from which all the session's private data came, as nothing leaves it.

- `destinations.py` reads from a call's arguments where it sends, and `rules.py` decides. Neither does I/O.
- `sightings.py` stores which links and names a session's results have held, as keyed digests.
- `feature.py` joins them to the gate.
"""
