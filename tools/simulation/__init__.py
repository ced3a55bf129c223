"""Seeded simulation of real nodes, on real SQLite files, under crashes and errors."""
