"""Files that travel with messages and tasks: kept by hash, and fetched in chunks."""
