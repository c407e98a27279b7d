"""Keystroke timings from packet captures. docs/captures.md is the manual."""

from kscapture.conversion import Conversion, convert
from kscapture.errors import CaptureError, NoKeystrokesError, SeveralRunsError

__all__ = ["CaptureError", "Conversion", "NoKeystrokesError", "SeveralRunsError", "convert"]
