"""Proofs of the bilevel optimum. Not part of the published method."""
