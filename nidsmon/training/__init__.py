"""Fitting a model, choosing its threshold and measuring it."""
