"""Label files to rules, and rules to the label columns of extracted records."""
