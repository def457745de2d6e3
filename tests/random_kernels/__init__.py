"""Random Triton kernels, each checked against a NumPy evaluation of the same source text."""
