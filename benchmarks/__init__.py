"""Speed and memory, measured beside their peers in one run. `make bench` runs them; docs/performance.md explains."""
