"""Audiences that people define, beside the segments that are learned: rules and lookalikes."""
