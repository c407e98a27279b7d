"""The user's cache folder, which the analysis shares."""

from ksprotocols.cache import cache_folder

__all__ = ["cache_folder"]
