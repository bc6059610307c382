"""Captures made by the project. Installed as `nidsmon.captures`."""
