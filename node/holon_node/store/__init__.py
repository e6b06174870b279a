"""A node's home on disk: LMDB, key files and the lock. The only package that imports lmdb."""
