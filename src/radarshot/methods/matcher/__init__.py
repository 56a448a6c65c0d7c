"""The default method: its feature extractor, gated head, training and shipped weights."""
