"""The engine's checks and timings, on generated rows."""
