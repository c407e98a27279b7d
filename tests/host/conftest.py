import contextlib
import re
import subprocess

import pytest


@pytest.fixture(scope="session")
def own_network():
    """The words that run a command in a network namespace of its own, as its root."""
    words = ["unshare", "--map-root-user", "--net"]
    if subprocess.run([*words, "true"], capture_output=True).returncode:
        pytest.skip("this user may not make a network namespace")
    return words


@pytest.fixture(scope="session")
def emulate(program):
    """Runs `ksreplay emulate`, and gives its TCP port."""

    @contextlib.contextmanager
    def run(*options, port=0):
        command = [program, "emulate", "--port", *map(str, (port, *options))]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                tcp, udp = map(int, re.findall(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[:2])
                assert udp == tcp + 1
                yield tcp
            finally:
                process.terminate()
        assert process.returncode == 0

    return run


@pytest.fixture
def typist(monkeypatch):
    from typists import Typist

    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    with contextlib.closing(Typist()) as typist:
        yield typist
