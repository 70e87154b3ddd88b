@id("read-notes")
permit (principal in Server::"files", action == Action::"Read", resource in Path::"~/notes");

// Remove this policy to make the folder strictly read-only.
@id("write-notes")
@ask("It changes your notes.")
permit (principal in Server::"files", action == Action::"Write", resource in Path::"~/notes");

@id("keep-private")
@reason("That folder is private.")
forbid (principal, action, resource in Path::"~/notes/private");

@id("list-folders")
permit (principal == Tool::"files/list_allowed_directories", action, resource);

// If the server also offers its files as MCP resources, the same folder may be read in that way.
@id("read-note-resources")
permit (principal is Resource in Server::"files", action == Action::"read", resource in Path::"~/notes");
