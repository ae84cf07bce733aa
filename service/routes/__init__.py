"""The routes, one file for each kind of thing that a client asks about."""
