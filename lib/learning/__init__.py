"""What gen_data.py and train.py draw on, and what they keep on disk."""
