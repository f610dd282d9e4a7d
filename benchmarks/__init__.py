"""Speed and accuracy beside peers. Run one from the checkout as `python -m benchmarks.NAME`."""
