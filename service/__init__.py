"""The HTTP API. It is installed as `recsys_service`."""
