"""Hints point a reviewer to text in a server's definitions that deserves a closer look. They decide nothing.

`search.py` cuts every key and string into sentences, and turns what is found into notes. `characters.py` looks for
invisible and look-alike characters, `phrases.py` for orders to the model, and `neighbours.py` for text about other
servers' tools. `chinese.py` loads the Chinese patterns for them, and `finding.py` lists the kinds of hint.
"""
