#!/usr/bin/env python3
"""The same as `recsys serve`."""

import sys

from recsys.cli import main

if __name__ == "__main__":
    main(["serve", *sys.argv[1:]], prog_name="recsys")
