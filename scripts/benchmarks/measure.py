"""Runs a shell command, and prints its seconds and peak megabytes. Its output goes to stderr.

Usage: measure.py COMMAND

A process's peak memory starts at that of the one that launched it, so this one must stay small.
"""

import resource
import subprocess
import sys
import time

start = time.perf_counter()
status = subprocess.call(["bash", "-ec", sys.argv[1]], stdout=sys.stderr)
seconds = time.perf_counter() - start
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(seconds, peak / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status)
