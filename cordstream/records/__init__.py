"""What is kept of each user, and which record replaces which. No I/O, clock or threads."""
