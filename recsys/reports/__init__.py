"""Self-contained HTML pages, each with its figures as JSON."""
