"""The host's own errors."""

from ksprotocols.errors import KsError, UsageError


class OptionError(UsageError):
    """Options that are out of range or do not go together."""


class SetupError(KsError):
    """This machine lacks a program, or the firmware cannot be built."""


class BoardError(KsError):
    """The board died, fell silent or refused."""
