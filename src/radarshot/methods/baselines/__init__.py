"""The baseline methods of the two papers."""
