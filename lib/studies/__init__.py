"""What ablate.py and analyze.py draw on."""
