"""Threads, progress, memory, SIMD, the kernel cache, messages and atomic writes."""

from time import time

IMPORT_TIME = time()
"""A source file that changed after this time may differ from the module that is loaded."""
