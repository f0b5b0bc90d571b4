"""The network inside a MILP, as published and reduced."""
