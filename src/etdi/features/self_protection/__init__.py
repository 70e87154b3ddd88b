"""Self-protection keeps a tool from switching etdi off, by editing etdi's home or a host's file that etdi has wrapped.

`rules.py` picks out the arguments that may be paths, by their form and by their names. `places.py` follows each one
through the file system, so that links and other spellings do not matter. A path in the home is denied, and a path to
a protected host's file needs the user's approval.
"""
