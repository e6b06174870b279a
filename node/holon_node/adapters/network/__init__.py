"""The Network port on py-libp2p and mDNS. The only package that imports libp2p."""
