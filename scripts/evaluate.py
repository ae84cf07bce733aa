#!/usr/bin/env python3
"""The same as `recsys evaluate`."""

import sys

from recsys.cli import main

if __name__ == "__main__":
    main(["evaluate", *sys.argv[1:]], prog_name="recsys")
