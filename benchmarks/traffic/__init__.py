"""Synthetic traffic for the speed benchmark: mixes -> flows -> packets -> frames."""
