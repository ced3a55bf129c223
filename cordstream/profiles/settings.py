"""The config sections that say how files and click events become profiles."""

import msgspec


class InputSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[input]`: how to read a file."""


class EventSettings(msgspec.Struct, frozen=True, kw_only=True):
    """`[events]`: how clicks are counted and cut into levels."""
