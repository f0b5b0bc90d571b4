"""The kernel: what is recognised in a problem, its follower, and one solve."""
