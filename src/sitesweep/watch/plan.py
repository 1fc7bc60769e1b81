"""When each of a site's files is due. Waits are worked out from the last read, so new options apply at once."""

import hashlib
import math
import zlib
from collections.abc import Iterable

from sitesweep.contracts.records import Fetch
from sitesweep.contracts.watches import DAY, Schedule, Timer, WatchedFile, WatchOptions, WatchState
from sitesweep.watch.timing import wait_after_failure, wait_for

WEEK = 7 * DAY
ARCHIVE_WAITS = 30  # times `max_every`
INDEX_WAITS = 5  # times that of its busiest child, whose successor it will announce
EARLY = 0.1  # the share of its wait by which a file may be read early, along with others
ROBOTS = "robots"  # the name of its timer


class Plan:
    def __init__(self, state: WatchState, schedule: Schedule, options: WatchOptions) -> None:
        self._state, self._schedule = state, schedule
        self.every, self.longest = options.every, max(options.max_every, options.every)
        # Domains that were added together drift apart.
        self._spread = 1 - zlib.crc32(state.domain.encode()) % 1000 / 10_000

    def timer(self, name: str, fetch: Fetch | None) -> Timer:
        return self._schedule.timers.get(timer_key(name)) or Timer(fetched_at(fetch))

    def set_timer(self, name: str, timer: Timer) -> None:
        self._schedule.timers[timer_key(name)] = timer

    def keep_timers(self, names: Iterable[str]) -> None:
        timers = self._schedule.timers
        self._schedule.timers = {key: timers[key] for key in map(timer_key, (ROBOTS, *names)) if key in timers}

    def waits(self, files: Iterable[WatchedFile]) -> dict[str, float]:
        """Each file's wait after its last read, by URL."""
        deepest_first = sorted(files, key=lambda file: -file.fetch.depth)
        newest = max([self._state.quiet.newest, *(file.newest for file in deepest_first)])
        waits, busiest_child = {}, dict[str | None, float]()
        for file in deepest_first:
            url, parent = file.fetch.url, file.fetch.parent
            waits[url] = self._wait(file, newest, INDEX_WAITS * busiest_child.get(url, math.inf))
            if file.fetch.was_read:
                own = waits[url] / INDEX_WAITS if file.is_index else waits[url]
                busiest_child[parent] = min(own, busiest_child.get(parent, math.inf))
        return waits

    def _wait(self, file: WatchedFile, site_newest: float, at_most: float) -> float:
        fetch, timer = file.fetch, self.timer(file.fetch.url, file.fetch)
        if fetch.is_skipped_by_option or not (fetch.fetched_at or fetch.skipped):
            return math.inf
        week_ago, is_superseded = timer.read_at - WEEK, file.newest < site_newest
        if fetch.skipped:
            return self._bounded(math.inf)
        if not fetch.was_read:
            is_dead = is_superseded and fetch.fault in ("not-found", "not-a-sitemap") and fetched_at(fetch) < week_ago
            wait = self._bounded(wait_after_failure(fetched_at(fetch), timer.read_at))
            return wait * ARCHIVE_WAITS if is_dead else wait
        is_old = file.is_dated and max([file.newest, *file.arrivals]) < week_ago
        if is_old and is_superseded and not file.is_index:
            return self._bounded(math.inf) * ARCHIVE_WAITS
        wait = wait_for(file.arrivals, file.since, timer.read_at, self.every)
        return self._bounded(min(wait, at_most, timer.most_wait or math.inf))

    def _bounded(self, wait: float, longest: float = math.inf) -> float:
        return min(max(self.every, min(wait, self.longest * self._spread)), longest)

    def is_long(self, wait: float) -> bool:
        return wait >= self._bounded(math.inf)

    def due_at(self, file: WatchedFile, wait: float) -> float:
        return 0 if file.is_pending else self.timer(file.fetch.url, file.fetch).read_at + wait

    def is_due(self, file: WatchedFile, wait: float, now: float) -> bool:
        return self.due_at(file, max(self.every, wait * (1 - EARLY))) <= now

    def robots_due_at(self, fetch: Fetch | None = None) -> float:
        """The site's own, or another host's."""
        state, own = self._state, fetch or self._state.robots_fetch
        if own is None:
            return 0
        read_at, wait = self.timer(fetch.url if fetch else ROBOTS, own).read_at, math.inf
        if own.fault and not own.body_key:
            wait = wait_after_failure(fetched_at(own), read_at)
        elif not fetch and len(state.robots_arrivals) > 1:
            wait = wait_for(state.robots_arrivals, 0, read_at, self.every)
        return read_at + self._bounded(wait, DAY * self._spread)

    def round_due_at(self) -> float:
        """When the quiet files are next gone through."""
        schedule = self._schedule
        if not self._state.quiet_key:
            return math.inf
        if schedule.round_after is not None:
            return 0
        return self.archives_due_at() if schedule.has_only_archives else schedule.round_at + self._bounded(math.inf)

    def archives_due_at(self) -> float:
        return self._schedule.archive_round_at + self._bounded(math.inf) * ARCHIVE_WAITS

    def probe_due_at(self) -> float:
        schedule = self._schedule
        if self._state.options.sitemaps in ("none", "seeded"):
            return math.inf
        if schedule.probes_fail_since:
            return schedule.probed_at + self._bounded(
                wait_after_failure(schedule.probes_fail_since, schedule.probed_at)
            )
        return schedule.probed_at + WEEK * self._spread

    def next_poll_at(self, now: float) -> float:
        state, waits = self._state, self.waits(self._state.files)
        due = [self.robots_due_at()]
        if may_be_walked(state):
            due += [self.due_at(file, waits[file.fetch.url]) for file in state.files]
            due += [0 if state.quiet.pending else self.round_due_at(), self.probe_due_at()]
        down_since = self._schedule.down_since
        return max(min(due), now + self._bounded(wait_after_failure(down_since, now), DAY) if down_since else now)


def may_be_walked(state: WatchState) -> bool:
    """RFC 9309 lets the last rules stand in while robots.txt is unreachable. Without any, nothing may be fetched."""
    return state.robots != "unreachable" or state.known_robots is not None


def timer_key(name: str) -> str:
    return hashlib.blake2b(name.encode(), digest_size=6).hexdigest()


def fetched_at(fetch: Fetch | None) -> float:
    return fetch.fetched_at.timestamp() if fetch and fetch.fetched_at else 0
