"""Colours by meaning. They are the terminal's own, so they suit its light or dark theme."""

SEVERITY_STYLES = {1: "bold red", 2: "bold yellow", 3: "cyan"}
ANOMALOUS = "red"
HIGHEST = "magenta"
ACCENT = "cyan"
THRESHOLD = "yellow"
FAINT = "dim"
