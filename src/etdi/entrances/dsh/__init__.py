"""The plugin for DSH (DeepSeek Harness): a thin JavaScript Bundle, and the Python process that decides for it."""
