"""As few workers as keep the planned number of trials in flight."""

import contextlib
import os
import select
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from math import ceil
from pathlib import Path

from msgspec.structs import replace

from seatrial.host import processes
from seatrial.host.secrets import Secrets
from seatrial.runner.backlog import TICK, Backlog
from seatrial.runner.link import Link
from seatrial.runner.losses import unstarted
from seatrial.runner.protocol import Ready, Refused, Setup
from seatrial.runner.spawning import MAX_QUEUED, Spare, Spawned
from seatrial.store.runs import TrialRecord
from seatrial.world.workdir import remove_tree

_BATCH_SECONDS = 0.01
_EXIT_SECONDS = 2.0

# Below this pace a worker is limited by the processor, and another would only compete with it.
_QUICK = 0.001

# So it would where brief trials keep this share of the cores busy, as they do under `--stub`.
_BRIEF, _BUSY = 0.25, 0.5

_MANY = 64

# An agent that was meant to share one worker may have a concurrency that no machine has the memory for.
_MOST_UNSHARED = 32


class CannotStart(Exception):
    def __init__(self, refused: Refused) -> None:
        self.refused = refused


class Pool(Backlog):
    """Its first worker starts at once, so that the agent is imported while the caller does other work."""

    def __init__(
        self, setup: Setup, env: Mapping[str, str], secrets: Secrets, startup_limit: float, spare: Spare | None = None
    ) -> None:
        super().__init__()
        self._setup, self._env, self.secrets, self._startup_limit = setup, env, secrets, startup_limit
        self._concurrency = setup.places
        self._links = [Link(spare.take(env) if spare else Spawned(env), setup)]
        self._scratch = contextlib.ExitStack()
        self._scratch.enter_context(processes.removed_if_killed(Path(setup.scratch)))
        self._starting = set(self._links)
        self._startup = 0.0
        self._refused: Refused | None = None
        self._failed_starts = 0
        self._next_watch = 0.0

    def wait_until_ready(self, stopped: Callable[[], bool]) -> Ready | None:
        first = self._links[0]
        while self._starting and not stopped():
            self._poll()
        if self._refused:
            raise CannotStart(self._refused)
        return first.ready

    @property
    def given(self) -> int:
        return sum(len(link.jobs) for link in self._links)

    def step(self, seconds: float = TICK) -> list[TrialRecord]:
        if not self._links and self._refused and self._failed_starts >= 3:
            return [unstarted(job, self._refused.problem) for job in self._take(MAX_QUEUED) if job.task != "tear down"]
        self._dispatch()
        self._grow()
        if paces := [link.pace for link in self._links if len(link.jobs) > _MANY and link.pace and link.pace < _QUICK]:
            # Waking us for each result would cost a worker more than its trial does.
            time.sleep(min(*paces, _QUICK / 16) * _MANY)
        return self._poll(seconds)

    def interrupt(self) -> Iterator[list[TrialRecord]]:
        for link in [link for link in self._links if link.jobs]:
            link.abandon()
            link.close()
            self._links.remove(link)
            yield self._gather(link)
        self.stop_starting()
        while self.busy:
            yield self.step()

    def dismiss(self) -> None:
        for link in self._links:
            with contextlib.suppress(OSError):
                link.socket.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        self.dismiss()
        deadline = time.monotonic() + _EXIT_SECONDS
        while time.monotonic() < deadline and any(
            link.ready and not (link.jobs or link.closed) and link.family.process.poll() is None for link in self._links
        ):
            self._listen(TICK)
        processes.kill(*(link.family for link in self._links))
        for link in self._links:
            link.close()
        self._links.clear()
        remove_tree(Path(self._setup.scratch))
        self._scratch.close()

    def _in_flight(self) -> int:
        return sum(len(link.jobs) if link.shared else bool(link.jobs) for link in self._links)

    def _dispatch(self) -> None:
        for link in self._links:
            if not self.waiting or not link.ready or link.crowded:
                continue
            if self.limit is not None:
                room = min(self.limit, self._concurrency) - self.given
                if room > 0 and (link.shared or not link.jobs):
                    link.give(self._take(room if link.shared else 1))
            elif link.shared:
                room = self._concurrency + MAX_QUEUED - len(link.jobs)
                if room >= MAX_QUEUED // 2:
                    link.give(self._take(room))
            elif not link.jobs and self._in_flight() < self._concurrency:
                size = 1 if link.pace is None else int(_BATCH_SECONDS / max(link.pace, 1e-6))
                link.give(self._take(min(max(size, 1), MAX_QUEUED)))

    def _grow(self) -> None:
        """Starts a worker if the waiting trials would otherwise wait longer than it takes to start one."""
        if not self.waiting:
            return
        working = [link for link in self._links if link.ready and not link.crowded]
        if working or self._starting:
            if not working or working[0].shared or self._failed_starts >= 3:
                return
            now = time.monotonic()
            pace = min(_pace(link, now) for link in working)
            if pace < _QUICK or pace * ceil(self.waiting / len(working)) < self._startup:
                return
            if pace < _BRIEF and sum(link.load for link in working) > _BUSY * (os.cpu_count() or 1):
                return
        most = self._concurrency if self.limit is None else min(max(self.limit, 1), self._concurrency)
        wanted = min(most - len(working), self.waiting, max(os.cpu_count() or 1, len(working)))
        for _ in range((wanted if working or self._setup.places == 1 else 1) - len(self._starting)):
            self._links.append(link := Link(Spawned(self._env), self._setup))
            self._starting.add(link)

    def _listen(self, seconds: float) -> None:
        poller, handlers = select.poll(), dict[int, Callable[[], object]]()
        for link in self._links:
            if not link.closed:
                poller.register(link.socket, select.POLLIN | (select.POLLOUT if link.wants_to_write else 0))
                handlers[link.socket.fileno()] = link.read_events
            if link.output_open:
                poller.register(link.output, select.POLLIN)
                handlers[link.output.fileno()] = link.read_output
        for descriptor, _ in poller.poll(seconds * 1000):
            handlers[descriptor]()

    def _poll(self, seconds: float = TICK) -> list[TrialRecord]:
        self._listen(seconds)
        now = time.monotonic()
        if watch := now >= self._next_watch:
            self._next_watch = now + TICK
        finished = []
        for link in list(self._links):
            if link.wants_to_write:
                link.flush()
            if link.closed or watch:
                self._watch(link, now)
            if link in self._starting and link.ready:
                self._starting.remove(link)
                self._startup = min(self._startup or now, now - link.spawned)
                self.secrets.add(link.ready.credentials)
            if link.crowded and self._setup.places > 1:
                self._stop_sharing()
            finished += self._gather(link)
        return finished

    def _gather(self, link: Link) -> list[TrialRecord]:
        self._returned += link.returned
        self._returned.extendleft(link.teardowns)  # The next trial may need the same outside state.
        self.waiting += len(link.returned) + len(link.teardowns)
        self.notes += [self.secrets.redact(note) for note in link.notes]
        finished, link.finished, link.returned, link.teardowns, link.notes = link.finished, [], [], [], []
        return finished

    def _watch(self, link: Link, now: float) -> None:
        died = link.closed or link.family.process.poll() is not None
        slow_start = not link.ready and now - link.spawned > self._startup_limit
        overdue = [] if died else link.stuck()
        if not (died or slow_start or overdue or (link.crowded and not link.jobs)):
            return
        link.bury(overdue, died)
        link.close()
        self._links.remove(link)
        self._starting.discard(link)
        if link.has_worked:
            self._failed_starts = 0
        else:  # Even if it said that it was ready: it could otherwise be replaced for ever.
            self._failed_starts += 1
            self._refused = link.refused or _died_starting(link, self._startup_limit if slow_start else None)
            self.secrets.add(self._refused.credentials)

    def _stop_sharing(self) -> None:
        self._setup = replace(self._setup, places=1)
        self._concurrency = min(self._concurrency, _MOST_UNSHARED)
        self.notes.append("Trials blocked or ended the event loop that they shared, so the rest had a worker each.")


def _pace(link: Link, now: float) -> float:
    """Seconds a trial. A time counts once it is longer than a first import or a busy machine would explain."""
    current = now - link.busy_since if link.jobs else 0.0
    return max((link.pace or 0.0) if link.timed > 2 * TICK else 0.0, current if current > 2 * TICK else 0.0)


def _died_starting(link: Link, limit: float | None) -> Refused:
    ended = f"took over {limit:g} s" if limit else processes.ending(link.family.process.returncode)
    last_words = filter(None, [link.startup_log.last_line()])
    return Refused(None, ": ".join([f"the process {ended} while importing it", *last_words]), {})
