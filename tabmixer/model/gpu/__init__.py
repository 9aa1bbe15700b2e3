"""The fused Triton kernels: the blocks, the stem's embeddings, the loss's gradient and the optimiser."""
