"""Rating prediction with user and item embeddings and an MLP."""
