"""Nested calls: which tool may call which, how deep and how often."""
