import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _own_scores(tmp_path_factory):
    """Scores go to a temporary cache. The firmware's stays the user's, as a build takes seconds."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KSREPLAY_SCORES", str(tmp_path_factory.mktemp("scores")))
        yield


@pytest.fixture(scope="session")
def repository():
    return Path(__file__).resolve().parents[1]


@pytest.fixture(scope="session")
def shared(repository):
    """The folder of reference data, which is not ours to ship."""
    folder = Path(os.environ.get("KSREPLAY_SHARED", repository.parent / "shared"))
    if not folder.is_dir():
        pytest.skip(f"no reference data at {folder}; set KSREPLAY_SHARED")
    return folder


@pytest.fixture(scope="session")
def cmu_csv(shared):
    return shared / "data" / "DSL-StrongPasswordData.csv"


@pytest.fixture(scope="session")
def program():
    return str(Path(sys.executable).with_name("ksreplay"))


@pytest.fixture(scope="session")
def ksreplay(program):
    """Runs the installed command, and checks its exit status and that it shows no traceback."""

    def run(*args, status=0, **options):
        done = subprocess.run([program, *map(str, args)], capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stdout + done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def capture_rights():
    try:
        subprocess.run(["dumpcap", "-i", "lo", "-L"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        pytest.skip("dumpcap may not capture on loopback as this user")
