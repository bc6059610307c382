"""Files, standard input and interfaces, as batches of frames."""
