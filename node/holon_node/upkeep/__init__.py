"""Looking after a holon over its life.

`holons` creates and configures one, `audit` reads and verifies its history, and `retention` prunes that.
`health` and `alerts` say what is wrong. `moving` backs it up, restores it, and takes it to another node.
"""
