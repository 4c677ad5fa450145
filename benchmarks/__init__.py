"""Accuracy and speed, measured. Run from the checkout: `python -m benchmarks.accuracy`, `python -m benchmarks.speed`."""
