"""Training algorithms, one a file. Each sees an objective, never a network."""
