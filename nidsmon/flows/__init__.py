"""Frames to packets to flows. Compiled, and free of I/O."""
