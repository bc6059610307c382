"""The papers' experiments: their tables, protocols and baselines, and the pages that report on them."""
