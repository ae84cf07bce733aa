"""Tensors only: nothing here knows of ids or files."""
