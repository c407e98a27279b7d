"""The user's cache folder, which holds built firmware, downloads and scores."""

import os
from pathlib import Path


def cache_folder() -> Path:
    if folder := os.environ.get("KSREPLAY_CACHE"):
        return Path(folder).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "ksreplay"
