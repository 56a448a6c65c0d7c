"""General helpers that depend on no other part of radarshot."""
