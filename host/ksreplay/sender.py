"""Keeps a board's flows busy with rows, and notices when the board dies or hangs."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from ksprotocols.messages import End, Welcome
from ksreplay.channel import Channel, open_channel
from ksreplay.errors import BoardError, OptionError
from ksreplay.plan import Plan
from ksreplay.qemu import QemuBoard

DEFAULT_FLOWS = 64
_SILENCE_S = 5
_WATCH_S = 0.1


async def together(*jobs: Coroutine[Any, Any, None]) -> None:
    """Runs jobs side by side. The first error cancels the rest and, once they have ended, is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from errors.exceptions[0].__cause__


class Sender:
    """Serves one board from `rows`, an iterator that several senders may share."""

    def __init__(
        self,
        plan: Plan,
        rows: Iterator[int],
        flows: int | None,
        psk: bytes | None,
        on_end: Callable[[End], None],
    ) -> None:
        self._plan, self._rows, self._psk, self._on_end = plan, rows, psk, on_end
        self.flows = flows
        self.welcome: Welcome | None = None
        self._silent_watches = 0

    async def drive(self, board: QemuBoard) -> None:
        work = asyncio.create_task(self._work(board))
        try:
            # Watches are counted, not timed, so that our own stall or suspension is not blamed on the board.
            while not (work.done() or board.failure.done()):
                self._silent_watches += 1
                if self._silent_watches * _WATCH_S > _SILENCE_S:
                    raise BoardError(
                        f"the board has been silent for {_SILENCE_S} s: QEMU is hung or stopped. Try again, "
                        "and run `ksreplay doctor` if it recurs."
                    )
                await asyncio.wait([work, board.failure], timeout=_WATCH_S, return_when="FIRST_COMPLETED")
            if work.done() and isinstance(work.exception(), BoardError):
                await asyncio.wait(
                    [board.failure], timeout=2 * _WATCH_S
                )  # A dead QEMU is the better explanation.
            if board.failure.done():
                raise board.failure.result()
            work.result()
        finally:
            work.cancel()
            await asyncio.gather(work, return_exceptions=True)

    def _heard(self) -> None:
        self._silent_watches = 0

    async def _work(self, board: QemuBoard) -> None:
        with contextlib.ExitStack() as stack:

            async def connect() -> Channel:
                channel = await open_channel(
                    board.host, board.port, self._plan.transport, self._psk, self._heard
                )
                return stack.enter_context(contextlib.closing(channel))

            first = await connect()
            self.welcome = first.welcome
            self._plan.check_against(first.welcome)
            self.flows = self._count_flows(first.welcome)
            # One at a time, because slirp listens with a backlog of one.
            others = [await connect() for _ in range(min(self.flows, len(self._plan.table)) - 1)]
            await together(*(self._replay_rows(channel) for channel in (first, *others)))

    def _count_flows(self, welcome: Welcome) -> int:
        keys = len(self._plan.table.text)
        room = min(welcome.flows, welcome.key_pool // keys)
        if self.flows is not None and self.flows > room:
            raise OptionError(
                f"the board has room for {room} flows of {keys} keys, not {self.flows}. Lower --flows."
            )
        return self.flows or min(DEFAULT_FLOWS, room)

    async def _replay_rows(self, channel: Channel) -> None:
        for row in self._rows:
            self._on_end(await channel.replay(self._plan.request(row)))

    def describe(self) -> dict[str, Any]:
        """What the board said of itself, and the flows that were used."""
        assert self.welcome
        facts = ("board", "firmware", "tick_ps", "min_interval_us")
        return {name: getattr(self.welcome, name) for name in facts} | {"flows_used": self.flows}
