"""Anomalous flows to incidents."""
