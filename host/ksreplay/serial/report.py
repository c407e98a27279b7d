"""What a board says of itself, as text."""

from ksprotocols.constants import Setting
from ksprotocols.serial import Info, Settings

_FLAGS = {Setting.KEY: "AES key", Setting.AES_ONLY: "AES only", Setting.PAPER_CRC: "accepts the paper's CRC"}


def _settings(settings: Settings) -> str:
    parts = [
        "DHCP" if settings.flags & Setting.DHCP else None,
        settings.address,
        settings.gateway and f"gateway {settings.gateway}",
        *(words for flag, words in _FLAGS.items() if settings.flags & flag),
    ]
    return ", ".join(str(part) for part in parts if part) or "nothing"


def describe(info: Info) -> str:
    rows = {
        "board": info.board,
        "running": f"{info.mode.name.lower()} {info.firmware}",
        "flash": f"room for {info.image_capacity:,} bytes" if info.image_capacity else "none",
        "stored": _settings(info.stored),
    }
    if info.settings:
        waits = "" if info.settings.address else " (no address yet)"
        rows["in force"] = _settings(info.settings) + waits
        rows["mac"] = str(info.mac)
        rows["entropy"] = "yes" if info.settings.flags & Setting.SEED else "none, so AES is refused"
    rows |= {name: f"{count:,}" for name, count in info.counters.items()}
    rows |= {name: f"{use.used:,} of {use.size:,} in use" for name, use in info.pools.items()}
    return "\n".join(f"{name.replace('_', ' '):19}{value}" for name, value in rows.items())
