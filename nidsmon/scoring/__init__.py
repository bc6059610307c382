"""Column encoding, the model folder and the CPU/GPU engine."""
