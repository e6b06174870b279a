"""What each page shows. A view knows who is looking, and leaves out what they may not see."""
