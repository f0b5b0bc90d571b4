"""Methods to compare with. Not part of the published method."""
