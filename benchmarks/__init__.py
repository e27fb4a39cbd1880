"""One module for each measurement in docs/benchmarks.md. Run `python -m benchmarks.NAME`."""
