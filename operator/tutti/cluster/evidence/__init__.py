"""Evidence of an attempt, kept after its pods are gone."""
