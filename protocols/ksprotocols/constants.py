"""The one source of the protocol's numbers. The C header and the Lua dissector are made from it."""

from enum import IntEnum

VERSION = 1
TCP_PORT = 55550
UDP_PORT = 55551

SOH = 0x7E
EOH = 0xE7
CRC_INIT = 0xFFFF

# The frame of Fide and Anarim (2025), Figure 4.
PAPER_TEXT = ".tie5Roanl\r"
PAPER_KEYS = len(PAPER_TEXT)
PAPER_REQUEST_BYTES = 46
PAPER_REQUEST_LEN = 43
PAPER_REPLY_LEN = 13
PAPER_MAX_KEY_BYTES = 32
PAPER_TICK_US = 10
PAPER_REQUEST_CRC = 0x1234  # The authors' programs send these two constants and compute no CRC.
PAPER_REPLY_CRC = 0x0201

# Our frame. MARK stands where the paper's frame has its length, which is never this value.
MARK = 0x4B
FRAME_HEAD_BYTES = 5
FRAME_TAIL_BYTES = 3
MAX_FRAME_BYTES = 4096
MAX_DATAGRAM_BYTES = 1400
ROW_ID_BYTES = 14
MAX_KEYS = 256
MAX_KEY_BYTES = 4
MAX_SUBJECT_BYTES = 255
NAME_BYTES = 16
MAX_INTERVAL_US = 600_000_000
MAX_LINK_DELAY_US = 60_000_000
MAX_LINK_DROPS = 6  # Of one key, so that every row ends.
RETRANSMIT_MARGIN_NS = 200_000_000  # Under a link, how long after its ACK was due a key is sent again.

RECORD_MARK = 0x52
RECORD_HEAD_BYTES = 3
RECORD_TAG_BYTES = 16
RECORD_NONCE_BYTES = 12
RANDOM_BYTES = 16
PSK_BYTES = 32
SEED_BYTES = 32
HKDF_LABEL = "ksreplay 1"

# What the firmware prints on its console, and the block that QEMU loads beside it.
CONSOLE_READY = "ksreplay ready"
CONSOLE_WAITING = "ksreplay bootloader waits: "
CONSOLE_PANIC = "ksreplay panic: "
BOOT_BLOCK_ADDRESS = 0x01F00000
BOOT_BLOCK_MAGIC = 0x4B534231

# The serial line, and what it puts into flash. Sectors 0 and 1 hold the settings.
SERIAL_VERSION = 1
SERIAL_BAUD = 115200
MAX_WRITE_BYTES = 1024
FLASH_UNIT_BYTES = 16
BLOCK_BYTES = 64
IMAGE_MAGIC = 0x4952534B  # KSRI
IMAGE_FORMAT = 1
SETTINGS_MAGIC = 0x5352534B  # KSRS
SETTINGS_FORMAT = 1
HEADER_SECTOR = 2
PROGRAM_SECTOR = 3


class Kind(IntEnum):
    """The message that a frame carries."""

    HELLO = 1
    WELCOME = 2
    REQUEST = 3
    START = 4
    KEY = 5
    END = 6
    REFUSAL = 7
    PART = 8


class Cipher(IntEnum):
    """The value is the length of the traffic keys in bytes."""

    NONE = 0
    AES128 = 16
    AES256 = 32


class Direction(IntEnum):
    TO_BOARD = 0
    TO_HOST = 1


class Clock(IntEnum):
    REAL = 0
    VIRTUAL = 1
    REAL_SLIRP = 2
    """Real, on a board whose TCP peer is QEMU's slirp and not the host's kernel."""


class Flag(IntEnum):
    """Bits of a request's flags."""

    NAGLE = 1
    DRAWS = 2


class Setting(IntEnum):
    """Bits of a board's settings."""

    SEED = 1
    KEY = 2
    PAPER_CRC = 4
    AES_ONLY = 8
    DHCP = 16
    STATIC = 32


class Reason(IntEnum):
    """Why the board refused."""

    VERSION = 1
    MALFORMED = 2
    INTERVAL_SHORT = 3
    INTERVAL_LONG = 4
    BUSY = 5
    NO_KEY = 6
    NO_ENTROPY = 7
    AUTHENTICATION = 8
    CIPHER = 9
    CLEARTEXT = 10


class Wiring(IntEnum):
    """Bits of the boot block: what QEMU's board is connected to."""

    SERIAL = 1
    FLASH = 2
    BUTTON = 4
    """Held down at power-on, to stay in the bootloader."""


class Serial(IntEnum):
    """The message that a frame on the serial line carries. All after the first are the host's commands."""

    ANSWER = 32
    INFO = 33
    SET = 34
    RESTART = 35
    BEGIN = 36
    WRITE = 37
    COMMIT = 38


class Status(IntEnum):
    """How a command on the serial line went."""

    OK = 0
    UNKNOWN = 1
    MALFORMED = 2
    BUSY = 3
    NO_FLASH = 4
    NO_KEY = 5
    FORMAT = 6
    BOARD = 7
    TOO_LONG = 8
    ORDER = 9
    ERASE = 10
    WRITE = 11
    CRC = 12


class Mode(IntEnum):
    """The program that a board runs."""

    APPLICATION = 1
    BOOTLOADER = 2


class Pool(IntEnum):
    """The order of the pools in INFO."""

    FLOWS = 0
    ROWS = 1
    KEYS = 2
    SMALL_BUFFERS = 3
    LARGE_BUFFERS = 4
    TCP_PCBS = 5
    TCP_SEGMENTS = 6
    EVENTS = 7
    BOOKINGS = 8


class Counter(IntEnum):
    """The order of the counters in INFO."""

    ROWS_SERVED = 0
    REFUSALS = 1
    JUNK_BYTES = 2
    SERIAL_JUNK_BYTES = 3


def scalars() -> dict[str, int | str]:
    """Every constant above by name, with enum members as KIND_HELLO and so on."""
    named: dict[str, int | str] = {name: value for name, value in globals().items() if name.isupper()}
    for enum in (
        Kind,
        Cipher,
        Direction,
        Clock,
        Flag,
        Setting,
        Reason,
        Wiring,
        Serial,
        Status,
        Mode,
        Pool,
        Counter,
    ):
        named |= {f"{enum.__name__.upper()}_{member.name}": member.value for member in enum}
    return named
