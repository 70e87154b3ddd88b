"""What a server defines, what the user accepted, and how the two compare. No I/O."""
