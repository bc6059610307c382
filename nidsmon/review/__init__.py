"""What the dashboard knows about a run, with no UI code in it. Everything here is bounded.

A `Session` runs detection in a thread of its own and writes these stores; the screen reads them. Readers take no
lock on the large arrays, so they never hold detection up. At worst they see one row halfway through an update.
"""
