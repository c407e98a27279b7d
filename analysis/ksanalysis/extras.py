"""Says how to install an optional extra, when something needs one that is missing."""

import shlex
import sys
from importlib.util import find_spec

from ksprotocols.errors import KsError


class MissingExtraError(KsError):
    """An optional dependency is not installed."""


def require_extra(extra: str, user: str, *libraries: str) -> None:
    """The command names the libraries, so it works wherever ksreplay itself was installed from."""
    if not all(map(find_spec, libraries)):
        command = shlex.join([sys.executable, "-m", "pip", "install", *libraries])
        raise MissingExtraError(f"{user} needs ksreplay's extra `{extra}`. Install it with: {command}")
