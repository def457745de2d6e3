"""The Triton backend: the only code that touches Triton's internals.

Triton imports `compiler` and `driver` in every process, so those two import nothing heavy.
"""
