"""The sources of candidates. A new one is a file here, and a line in `SOURCES` and `fit_retrievers`."""
