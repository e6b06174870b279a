"""RunCode and plugins: what a guest may ask of its holon, and who keeps it running."""
