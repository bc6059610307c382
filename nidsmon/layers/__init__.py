"""Layers that stand in for torch's own, in training and scoring alike.

They take and give ordinary (rows, features) tensors. For float32 on the CPU they run Numba kernels, and their results
lie in memory feature by feature, which the next such layer takes without a copy. Anywhere else they run torch's
operations.
"""
