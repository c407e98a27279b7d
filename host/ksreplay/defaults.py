"""Defaults that the API applies and `--help` states. It imports nothing, so that help stays quick."""

LOOPBACK = "127.0.0.1"
TAP_ADDRESS = "198.18.55.2/30"
"""From the range that RFC 2544 sets aside for tests, so that it hides no real host."""
FLOWS = {"virtual": 64, "realtime": 128, "remote": 1}
"""By the kind of board. On a remote one, concurrent flows would disturb the real link under study."""
LATE_US = 100
"""How late a board on a real clock may send a key."""
TRIES = 3
