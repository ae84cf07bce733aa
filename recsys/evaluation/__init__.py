"""Scoring a model on events that it was not fitted on."""
