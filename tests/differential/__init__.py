"""Hold the default solve against independent truths, at sizes past exact arithmetic."""
