"""The transports that a row can be replayed over."""

from typing import NamedTuple

from ksprotocols.constants import Cipher
from ksreplay.errors import OptionError


class Transport(NamedTuple):
    tcp: bool = True
    nagle: bool = False
    cipher: Cipher = Cipher.NONE


TRANSPORTS = {
    "udp": Transport(tcp=False),
    "tcp": Transport(),
    "tcp-nagle": Transport(nagle=True),
    "tcp-aes128": Transport(cipher=Cipher.AES128),
    "tcp-aes256": Transport(cipher=Cipher.AES256),
}


def choose(name: str, nagle: bool = False) -> Transport:
    if name not in TRANSPORTS:
        raise OptionError(f"there is no transport {name!r}. Choose one of {', '.join(TRANSPORTS)}.")
    transport = TRANSPORTS[name]
    if nagle and not (transport.cipher or transport.nagle):
        raise OptionError(f"--nagle is for the AES transports, not {name}. In clear, use --proto tcp-nagle.")
    return transport._replace(nagle=nagle or transport.nagle)
