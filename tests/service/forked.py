"""Runs `recsys ARGUMENTS` in a process that was forked from one that has done the slow imports."""

import os
import sys

import torch

from recsys.cli import main

arguments, folder, environment, log = globals()["launch"]
os.chdir(folder)
os.environ.clear()
os.environ.update(environment)
torch.set_num_threads(1)
sys.stdin = None  # or uvicorn would hand its workers a file that they do not inherit
for stream in sys.stdout, sys.stderr:
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), stream.fileno())
main(arguments)
