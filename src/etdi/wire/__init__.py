"""MCP as raw JSON-RPC, in both eras. SDK models drop and rewrite fields, so none is used here."""
