"""Problems and artifacts, into and out of files, arrays and PuLP."""
