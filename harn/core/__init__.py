"""Pure logic: no files, processes or sockets."""
