"""Absorb, refine and score. No I/O, clock or threads."""
