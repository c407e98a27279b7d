"""Names for types that many calls of the API take."""

import os
from collections.abc import Callable

File = str | os.PathLike[str]
Progress = Callable[[int, int], None]
"""Takes how much is done, and how much there is in all."""
