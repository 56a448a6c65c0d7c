"""The files that radarshot writes: their schema, their migrations and atomic writing."""
