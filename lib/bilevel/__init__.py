"""The follower, the leader's domain, and the state of one solve."""
