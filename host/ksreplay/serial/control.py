"""`board`: asking a board about itself."""

from ksprotocols.serial import Info
from ksreplay.serial.line import connected


async def board_info(port: str) -> Info:
    """The version, settings, pools and counters of the board at this pyserial URL."""
    async with connected(port) as line:
        return await line.info()
