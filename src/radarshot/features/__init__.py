"""Feature groups of echoes: fixed transforms and pretrained encoders."""
