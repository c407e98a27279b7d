"""The texts of published datasets."""

from ksprotocols.columns import commands_text
from ksprotocols.constants import PAPER_TEXT

_WANG = "grep ls pwd uptime ps fdisk kill cd ifconfig du df"  # Wang et al. (2024), Table 1.
PRESETS = {"cmu": PAPER_TEXT, "wang": commands_text(_WANG.split())}
