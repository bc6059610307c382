"""Tables, EVE events and summaries, written to files."""
