"""Layers that stand in for torch's own, in training and scoring alike.

They take and give ordinary (rows, features) tensors. In float32 they run Numba kernels on the CPU, and the pooled
convolutions Triton's on a GPU. Their results lie in memory feature by feature, which the next such layer takes without
a copy. Otherwise they run torch's operations.
"""
