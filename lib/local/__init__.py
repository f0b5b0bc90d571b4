"""Local search from a repaired decision. Not part of the published method."""
