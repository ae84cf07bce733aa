"""The model in service: ids in, answers out, and what has arrived since training."""
