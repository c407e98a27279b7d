"""Errors whose message is meant for the user."""

from ksprotocols.errors import KsError, UsageError


class EvaluationError(KsError):
    """The data and the settings do not make an evaluation."""


class DetectorError(KsError, ValueError):
    """A detector cannot be found, built or run. A ValueError too, as scikit-learn's callers expect."""


class UnknownDetectorError(DetectorError, UsageError):
    """No detector has that name."""


class ProfileError(KsError):
    """A profile cannot be made or read, or does not fit the typings that it is given."""
