"""Solved embeddings: profiles, priors, sweeps and fold-in."""
