"""Torch layers that several methods share."""
