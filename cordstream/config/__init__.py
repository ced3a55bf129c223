"""The typed config, from a TOML file and the environment."""

from cordstream.config.loading import load_config, parse_config
from cordstream.config.sections import Config

__all__ = ["Config", "load_config", "parse_config"]
