"""The whole network, its gradient and AdamW as fused Numba kernels. `model.network` is their reference."""
