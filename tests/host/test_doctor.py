"""`doctor` on a machine that is only half set up."""

import os


def test_a_dumpcap_that_is_closed_to_the_user_is_not_called_missing(ksreplay, tmp_path):
    (tmp_path / "dumpcap").touch(0o644)
    environment = os.environ | {"PATH": str(tmp_path), "KSREPLAY_CACHE": str(tmp_path / "cache")}
    lines = ksreplay("doctor", status=1, env=environment).stdout.splitlines()
    (line,) = (line for line in lines if line.split()[1] == "dumpcap")
    assert "no rights to run" in line and "usermod -aG wireshark" in line
