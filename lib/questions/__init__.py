"""The questions that follow a solve. Each is answered by further solves of the usual kind."""
