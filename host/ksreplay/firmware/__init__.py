"""The firmware image: named by a variable, found in the cache, or built into it."""

import os
from pathlib import Path

from ksreplay.cache import cache_folder
from ksreplay.errors import SetupError
from ksreplay.firmware import recipe

PREPARE_ADVICE = (
    "To run without a compiler or a network, run `ksreplay prepare` on a machine that has both and copy its "
    "cache folder to {cache} (or name the copy in KSREPLAY_CACHE), or name a built image in "
    "KSREPLAY_FIRMWARE."
)


def _cache_path() -> Path:
    return cache_folder() / "firmware" / f"malta-{recipe.firmware_id()}.elf"


def existing_image() -> Path | None:
    if named := os.environ.get("KSREPLAY_FIRMWARE"):
        path = Path(named).absolute()
        if not path.is_file():
            raise SetupError(f"KSREPLAY_FIRMWARE names {named}, which is not a file. Correct or unset it.")
        return path
    return path if (path := _cache_path()).is_file() else None


def image() -> Path:
    if path := existing_image():
        return path
    from ksreplay.firmware.build import build

    try:
        build(path := _cache_path())
    except (SetupError, OSError) as error:
        advice = PREPARE_ADVICE.format(cache=cache_folder())
        raise SetupError(
            f"the firmware is not in the cache and cannot be built: {error}\n{advice}"
        ) from error
    return path
