"""The adapter to language models, through the providers' own SDKs."""
