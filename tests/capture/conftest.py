import os
import shutil
import subprocess
from itertools import count

import pytest

from capture import wire


@pytest.fixture
def save(tmp_path):
    """Writes a capture, given as bytes or as packets."""
    numbers = count()

    def write(content, name=None):
        path = tmp_path / (name or f"{next(numbers)}.pcap")
        path.write_bytes(content if isinstance(content, bytes) else wire.pcap(content))
        return path

    return write


@pytest.fixture
def home(tmp_path):
    """An environment in which Wireshark finds none of the user's own settings and plug-ins."""
    folder = tmp_path / "home"
    folder.mkdir()
    cache = os.environ.get("XDG_CACHE_HOME", os.path.expanduser("~/.cache"))  # noqa: PTH111
    return os.environ | {"HOME": str(folder), "XDG_CONFIG_HOME": f"{folder}/.config", "XDG_CACHE_HOME": cache}


@pytest.fixture
def tshark(home):
    """Runs tshark, and returns the rows of the fields asked for."""
    if not shutil.which("tshark"):
        pytest.skip("tshark is not installed")

    def run(*args, fields=()):
        options = ["-T", "fields", *(f"-e{field}" for field in fields)] if fields else []
        done = subprocess.run(
            ["tshark", "-n", *map(str, args), *options], capture_output=True, text=True, env=home
        )
        assert done.returncode == 0 and "Lua" not in done.stderr and "rror" not in done.stderr, done.stderr
        return [line.split("\t") for line in done.stdout.split("\n")[:-1]]

    return run
