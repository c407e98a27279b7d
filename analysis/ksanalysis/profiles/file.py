"""The profile file: JSON that holds data only. Opening it trains the detector anew, and checks the result."""

import hashlib
import importlib.metadata
import json
from pathlib import Path
from typing import Any

import numpy as np

from ksanalysis.arrays import Scores
from ksanalysis.detectors.base import checked_rows
from ksanalysis.errors import ProfileError
from ksanalysis.fusion import Fusion
from ksanalysis.profiles.model import Model
from ksanalysis.profiles.profile import Profile
from ksprotocols.errors import KsError
from ksprotocols.files import replacing

FORMAT = 1
MAX_BYTES = 64 << 20
_TYPE = "ksreplay profile"
_LIBRARIES = ("ksreplay", "numpy", "scipy", "scikit-learn")
# Processors round single precision differently. These are shares of a score, and of the held-out ones' range.
_ROUNDING, _NEGLIGIBLE = 1e-5, 1e-3


def _check_scores(profile: Profile) -> Scores:
    """Of the held-out rows, and of the same as impostors might type them: faster, slower and backwards."""
    rows = profile.held_out
    scores = profile.model.scores(np.concatenate([rows, rows * 0.7, rows * 1.5, rows[:, ::-1]]))
    return np.nan_to_num(scores)


def _digest(fields: dict[str, Any]) -> str:
    """Of the values, so that reformatting the file does no harm."""
    values = {name: value for name, value in fields.items() if name != "sha256"}
    return hashlib.sha256(json.dumps(values, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def save_profile(profile: Profile, path: Path | str) -> None:
    """Only its owner may read the file."""
    model, fusion = profile.model, profile.fusion
    fields = {
        "type": _TYPE,
        "format": FORMAT,
        "versions": {name: importlib.metadata.version(name) for name in _LIBRARIES},
        "subject": profile.subject,
        "text": profile.text,
        "features": profile.features,
        "feature_names": model.feature_names,
        "detector": model.detector,
        "seed": model.seed,
        "target_frr": profile.target_frr,
        "fusion": fusion and {"rule": fusion.rule, "samples": fusion.samples},
        "threshold": profile.threshold,
        "train_s": model.train.tolist(),
        "held_out_s": profile.held_out.tolist(),
        "others_s": [rows.tolist() for rows in model.others],
        "check_scores": _check_scores(profile).tolist(),
    }
    content = json.dumps(fields | {"sha256": _digest(fields)}, allow_nan=False).encode() + b"\n"
    if len(content) > MAX_BYTES:
        raise ProfileError(f"{path} would be over the limit of {MAX_BYTES >> 20} MiB. Enrol on fewer rows.")
    with replacing(Path(path), 0o600) as file:
        file.write(content)


def _fields(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            fields = json.loads(file.read(MAX_BYTES))
    except OSError as error:
        raise ProfileError(
            f"cannot read the profile {path}: {error.strerror}. `ksreplay enroll` makes one."
        ) from error
    except (ValueError, RecursionError):
        fields = None
    if not isinstance(fields, dict) or fields.get("type") != _TYPE:
        raise ProfileError(f"{path} is not a profile, or is damaged. `ksreplay enroll` makes one.")
    if fields.get("format") != FORMAT:
        raise ProfileError(
            f"{path} has format {fields.get('format')!r}, and this release reads {FORMAT}. Upgrade ksreplay."
        )
    if fields.get("sha256") != _digest(fields):
        raise ProfileError(f"{path} is damaged or was edited: its checksum does not match. Enrol again.")
    return fields


def _profile(fields: dict[str, Any]) -> Profile:
    model = Model(
        fields["detector"],
        int(fields["seed"]),
        tuple(map(str, fields["feature_names"])),
        checked_rows(fields["train_s"]),
        [checked_rows(rows) for rows in fields["others_s"]],
    )
    fusing = fields["fusion"]
    fusion = None if fusing is None else Fusion(fusing["rule"], int(fusing["samples"]))
    subject, text, features = (str(fields[name]) for name in ("subject", "text", "features"))
    target_frr, threshold = float(fields["target_frr"]), float(fields["threshold"])
    if not (0 < target_frr < 1 and np.isfinite(threshold)):
        raise ValueError("its target or its threshold is out of range")
    held_out = checked_rows(fields["held_out_s"])
    return Profile(subject, text, features, model, held_out, target_frr, fusion, threshold)


def load_profile(path: Path | str) -> Profile:
    """Refuses a profile whose detector no longer gives the scores that it gave at enrolment."""
    fields = _fields(Path(path))
    try:
        profile = _profile(fields)
        then, now = np.array(fields["check_scores"], float), _check_scores(profile)
        is_same = np.allclose(now, then, _ROUNDING, _NEGLIGIBLE * np.ptp(then[: len(profile.held_out)]))
        versions = ", ".join(f"{name} {fields['versions'][name]!r}" for name in _LIBRARIES)
    except KsError as error:
        raise ProfileError(f"{path}: {error}") from error
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise ProfileError(f"{path} is damaged ({error!r}). Enrol again.") from error
    if not is_same:
        raise ProfileError(
            f"{path}: the detector {profile.model.detector} scores differently now than at enrolment, "
            f"so the threshold no longer holds. Enrol again, or use what made the profile: {versions}."
        )
    return profile
