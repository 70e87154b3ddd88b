"""The contents of `etdi.toml`, as frozen values."""

from etdi.core.config.file import Config, Settings, ToolSettings, check_name, parse

__all__ = ["Config", "Settings", "ToolSettings", "check_name", "parse"]
