"""Builds parts of the firmware for this machine, under the sanitizers."""

import subprocess

from ksreplay.firmware import recipe
from ksreplay.firmware.libraries import locate

SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]


def build_native(folder, sources, *flags):
    """Returns the program made of `sources` and BearSSL."""
    (folder / "constants.h").write_text(recipe.constants_header())
    bearssl = locate(recipe.BEARSSL)
    includes = [f"-isystem{bearssl / name}" for name in recipe.BEARSSL.includes]
    library = [bearssl / source for source in recipe.BEARSSL.sources]
    subprocess.run(["gcc", "-c", "-w", *includes, *library], cwd=folder, check=True)
    ours = ["-std=c11", "-g", *recipe.WARNINGS, *SANITIZERS, f"-I{folder}", f"-I{recipe.SOURCES / 'core'}"]
    program = folder / "program"
    subprocess.run(
        ["gcc", *ours, *flags, *includes, *sources, *folder.glob("*.o"), "-o", program], check=True
    )
    return program
