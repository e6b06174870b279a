"""A node's home on disk: LMDB with its redo log, the key files and the lock. Only this package imports lmdb.

It is built for SD cards, which flush slowly, wear out and develop bad sectors. A small commit is one write to
the redo log (`redo.py`), and its rows wait in memory (`unfolded.py`). When the log is full they are *folded*
into LMDB's B-trees in one transaction (`trees.py`). Reads bypass LMDB and check each page themselves
(`pages.py`), because LMDB aborts the process on a damaged one. Each page has a checksum, and the most vital
have a spare copy (`checksums.py`). `salvage.py` reads what is left of a store that is damaged.

Start with `database.py`, which is the Store port and ties those together. Every wait for the disk runs on a
thread (`worker.py`), so that the trio thread can always switch an output off.
"""
