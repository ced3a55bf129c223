"""Clicks and logs to levels."""
