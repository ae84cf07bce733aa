"""The sources of candidates. A new one is a file beside this, and a line in `SOURCES` and `fit_retrievers`."""
