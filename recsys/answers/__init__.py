"""From a snapshot and a request to an answer. Python, the command line and HTTP all call these."""
