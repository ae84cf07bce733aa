"""Deciding whether a trained model goes live, and looking after the versions of a run."""
