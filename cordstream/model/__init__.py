"""From a summary of the users to published segments. No I/O, clock or threads."""
