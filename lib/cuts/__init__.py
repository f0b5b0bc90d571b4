"""Cuts that stand in for the follower's optimality. docs/cuts.md describes them."""
