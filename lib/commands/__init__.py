"""The flags, files and messages of the three main stages."""
