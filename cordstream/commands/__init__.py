"""What can be asked of a running daemon, and how the question and its answer travel."""
