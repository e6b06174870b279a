"""Tools for the manual: `reference.py` writes the generated pages, and `site.py` builds the site."""
