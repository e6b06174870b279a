"""The history, for its owner: listing it, adding to it, asking why, and proving it whole."""
