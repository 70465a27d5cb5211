"""Installing harn in a project, and proving that it works."""
