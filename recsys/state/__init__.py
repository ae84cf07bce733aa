"""A model in service: the snapshot that requests read, and how it follows the store."""
