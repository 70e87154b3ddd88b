"""Reads each result once, for the checks that want to know what it holds: credentials, links and invisible text.

A check asks for that by adding a function to `CallContext.readers`. What it learns must count for the user's next call,
whichever gateway that goes through. A small result is therefore read before the host has it. A large one would take too
long, so it is noted as unread in the store, passed on, and read a moment later. Meanwhile that user's calls wait.

If it is never read, because its gateway was killed, later calls find its tool in `CallContext.unread`.
"""
