"""Beyond one LAN: the relays and DHT that the owner names, and serving as those for others."""
