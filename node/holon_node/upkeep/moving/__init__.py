"""A holon outlives its machine: moves, backups, recovery and keys."""
