"""The options of a run, and the rules for which of them go together."""

import dataclasses
import math

from ksreplay import boards, defaults, transports
from ksreplay.aliases import File
from ksreplay.errors import OptionError
from ksreplay.journal import TRIES_PER_LEG


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """Each is the option of `ksreplay send` with the same name."""

    proto: str
    board: str = "virtual"
    link: File | None = None
    rows: int | None = None
    flows: int | None = None
    boards: int | None = None
    seed: int = 0
    out: File | None = None
    resume: bool = False
    key: File | None = None
    text: str | None = None
    unit: str | None = None
    nagle: bool = False
    dialect: str = transports.DIALECTS[0]
    capture: bool = True
    tap: str | None = None
    address: str | None = None
    interface: str | None = None
    late_us: float | None = None
    tries: int = defaults.TRIES
    mqtt: str | None = dataclasses.field(default=None, repr=False)  # It may hold a password.


def check(options: Options) -> tuple[transports.Transport, boards.Board]:
    transport = transports.choose(options.proto, options.nagle, options.dialect)
    board = boards.choose(
        options.board, tap=options.tap, address=options.address, interface=options.interface
    )
    faults = {
        f"--{name} must be at least 1": getattr(options, name) is not None and getattr(options, name) < 1
        for name in ("rows", "flows", "boards", "tries")
    } | {
        f"--tries can be at most {TRIES_PER_LEG}": options.tries > TRIES_PER_LEG,
        "--late-us must be more than 0, and finite": not (
            options.late_us is None or 0 < options.late_us < math.inf
        ),
        "--key is for transports that encrypt, and this one does not": options.key and not transport.encrypts,
        "a remote board has a key of its own; name a file that holds it with --key": (
            transport.encrypts and isinstance(board, boards.Remote) and options.key is None
        ),
        "--no-capture is for the real clock: Wireshark cannot see the virtual one": (
            not options.capture and isinstance(board, boards.Virtual)
        ),
        "the paper's board replays one row at a time; leave out --flows and --boards": (
            transport.paper and {options.flows, options.boards} - {None, 1}
        ),
        "the paper's frame carries no link; leave out --link": transport.paper
        and options.link not in (None, "none"),
    }
    for message, is_at_fault in faults.items():
        if is_at_fault:
            raise OptionError(f"{message}.")
    return transport, board
