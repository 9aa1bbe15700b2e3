"""One optimiser step, on each path, and the proof that it agrees with plain torch."""
