"""Single-level solvers: MILPs by HiGHS, CBC or exact arithmetic, and knapsacks."""
