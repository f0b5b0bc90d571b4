"""The problem, and what every other package needs."""
