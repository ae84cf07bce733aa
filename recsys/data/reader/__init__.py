"""From bytes to events: the only place that knows a file format."""
