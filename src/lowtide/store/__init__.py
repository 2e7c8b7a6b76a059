"""Sessions on disk: the log and the spill files."""
