"""Messages: text and structured data from one holon to another."""
