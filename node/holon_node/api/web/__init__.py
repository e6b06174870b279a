"""The dashboard over HTTP, and in `page/` what the browser runs."""
