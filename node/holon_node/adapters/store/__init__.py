"""A node's home on disk: LMDB and its redo log, key files and the lock. Only this package imports lmdb."""
