"""The transports that a row can be replayed over."""

from typing import NamedTuple

from ksprotocols.constants import Cipher
from ksreplay.errors import OptionError


class Transport(NamedTuple):
    tcp: bool = True
    nagle: bool = False
    cipher: Cipher = Cipher.NONE
    paper: bool = False
    """In the paper's frame, whose AES modes pad each key to the cipher's key length and do not encrypt."""

    @property
    def encrypts(self) -> bool:
        return bool(self.cipher) and not self.paper


TRANSPORTS = {
    "udp": Transport(tcp=False),
    "tcp": Transport(),
    "tcp-nagle": Transport(nagle=True),
    "tcp-aes128": Transport(cipher=Cipher.AES128),
    "tcp-aes256": Transport(cipher=Cipher.AES256),
}
DIALECTS = ("ksreplay", "paper")


def choose(name: str, nagle: bool = False, dialect: str = DIALECTS[0]) -> Transport:
    if name not in TRANSPORTS:
        raise OptionError(f"there is no transport {name!r}. Choose one of {', '.join(TRANSPORTS)}.")
    if dialect not in DIALECTS:
        raise OptionError(f"there is no dialect {dialect!r}. Choose one of {', '.join(DIALECTS)}.")
    transport = TRANSPORTS[name]
    if nagle and not (transport.cipher or transport.nagle):
        raise OptionError(f"--nagle is for the AES transports, not {name}. In clear, use --proto tcp-nagle.")
    transport = transport._replace(nagle=nagle or transport.nagle, paper=dialect == "paper")
    if transport.nagle and transport.paper:
        raise OptionError("the paper's board always has Nagle off. Choose another transport or dialect.")
    return transport


def describe(name: str, transport: Transport) -> str:
    if transport.paper:
        padded = f", padded to {transport.cipher:d} bytes and not encrypted" if transport.cipher else ""
        return f"{name} in the paper's frame{padded}"
    return f"{name} with Nagle" if transport.nagle != TRANSPORTS[name].nagle else name
