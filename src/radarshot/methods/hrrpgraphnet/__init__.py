"""HRRPGraphNet++."""
