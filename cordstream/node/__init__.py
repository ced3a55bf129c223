"""One state and the loop that works on it: commit, answer commands, refine and maintain."""
