"""The HTTP API. It is installed as `recsys_service`."""

from .app import create_app

__all__ = ["create_app"]
