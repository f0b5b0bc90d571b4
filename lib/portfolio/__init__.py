"""The default method: steps that take turns. Not part of the published method."""
