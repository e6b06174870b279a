"""Creating holons, and configuring them."""
