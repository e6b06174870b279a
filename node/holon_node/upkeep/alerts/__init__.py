"""Tells the owner what needs their eye, by ntfy or a webhook."""
