"""The benchmarks: `uv run python -m tests.benchmarks [WORD ...]`."""
