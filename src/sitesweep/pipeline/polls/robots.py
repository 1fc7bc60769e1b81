"""A poll's part with robots.txt: the site's own, those of other hosts, and the files that are read along with it."""

from msgspec import structs

from sitesweep import clock
from sitesweep.collect.children import SEEDED, listed_urls
from sitesweep.collect.files import WellKnownFiles
from sitesweep.collect.robots_reader import SiteRules
from sitesweep.contracts.records import Fetch
from sitesweep.contracts.watches import Timer
from sitesweep.formats.crawlers import NAMES, VERDICTS
from sitesweep.formats.robots import parsing, robots_text
from sitesweep.ledger.seeds import items_of
from sitesweep.pipeline.polls.context import PollContext, is_same_answer
from sitesweep.queries.changes import line_diff, verdict_flip
from sitesweep.watch.novelty import robots_digest
from sitesweep.watch.plan import ROBOTS, may_be_walked
from sitesweep.watch.timing import with_arrivals
from sitesweep.yielding import yielding

MOST_DIFF = 100_000  # characters in an event
MOST_OTHER_HOSTS = 50


async def read_robots(poll: PollContext) -> None:
    """Fetch it if it is due, and else go by the stored one."""
    state, now = poll.state, clock.unix_time()
    poll.progress.other_robots = {
        host: fetch for host, fetch in state.other_robots.items() if poll.plan.robots_due_at(fetch) > now
    }
    is_due = poll.plan.robots_due_at() <= now or state.options.also != poll.options.options.also
    if is_due:
        await _fetch(poll)
    if rules := state.known_robots or state.robots_fetch:
        poll.rules.assume(rules)
    if is_due and state.robots != "unreachable":
        await _read_well_known_files(poll)


async def _fetch(poll: PollContext) -> None:
    state, progress, known = poll.state, poll.progress, poll.state.known_robots
    timer = poll.plan.timer(ROBOTS, state.robots_fetch)
    earlier = known if known and known.body_key and not poll.options.options.refetch else None
    if earlier and timer.validators:
        earlier = structs.replace(earlier, etag=timer.validators[0], last_modified=timer.validators[1])
    site = await poll.rules.of_site(state.domain, earlier)
    fetch, now = progress.robots_fetch, clock.unix_time()
    assert fetch and progress.robots
    # The end of a file that was cut short by chance is unseen, not gone.
    tells_rules = progress.robots not in ("forbidden", "unreachable") and fetch.fault in (None, "limit")
    if tells_rules:
        await _take_rules(poll, fetch, site, timer.read_at)
    elif state.robots_backlog == "first":
        state.robots_backlog = "late"
        state.probes_backlog = "late" if progress.robots == "unreachable" else state.probes_backlog
    if not (progress.robots == state.robots and is_same_answer(state.robots_fetch, fetch)):
        state.robots, state.robots_fetch, state.tried = progress.robots, fetch, progress.tried
    validators = (fetch.etag, fetch.last_modified) if tells_rules else timer.validators
    poll.plan.set_timer(ROBOTS, Timer(now, validators))
    poll.note_answer(fetch, fetch.url)


async def _take_rules(poll: PollContext, fetch: Fetch, site: SiteRules, read_before_at: float) -> None:
    state, known = poll.state, poll.state.known_robots
    is_same_body = known is not None and known.body_key == fetch.body_key
    lines = [] if is_same_body else robots_text(await poll.writer.body(fetch)).splitlines()
    has_changed = not is_same_body and (robots_digest(lines), site.signals) != (state.robots_digest, state.signals)
    if known and has_changed:
        diff = "\n".join(line_diff(robots_text(await poll.writer.body(known)).splitlines(), lines))
        poll.finds.add("robots-changed", diff=diff if len(diff) <= MOST_DIFF else diff[:MOST_DIFF] + "\n…")
        for agent, was, now in zip(NAMES, state.verdicts, site.verdicts, strict=False):
            if flip := verdict_flip(VERDICTS[was], VERDICTS[now]):
                poll.finds.add("verdict-changed", agent=agent, before=flip[0], after=flip[1])
        state.robots_arrivals = with_arrivals(state.robots_arrivals, 1, read_before_at, clock.unix_time())
    elif known and known.body_key and fetch.body_key:
        fetch.body_key, fetch.size = known.body_key, known.size
    if not is_same_answer(known, fetch):
        await poll.writer.keep(fetch)
        state.known_robots, state.must_list_roots = fetch, True
        state.robots_digest = state.robots_digest if is_same_body else robots_digest(lines)
    state.verdicts, state.signals = site.verdicts, site.signals


async def _read_well_known_files(poll: PollContext) -> None:
    state, progress = poll.state, poll.progress
    files = WellKnownFiles(poll.fetcher, poll.rules, poll.bodies, poll.settings.robots_bytes, poll.origin)
    await files.collect(poll.options.options.also, progress, state.also)
    before = {file.path: file for file in state.also}
    state.also = [before[new.path] if is_same_answer(before.get(new.path), new) else new for new in progress.files]
    poll.fetches += progress.files


def keep_other_robots(poll: PollContext) -> None:
    """Remember the rules of the other hosts that this poll has asked. The last known ones outlast a failure."""
    stored = poll.state.other_robots
    for host, fetch in poll.progress.other_robots.items():
        old = stored.get(host)
        if fetch is not old and not (fetch.fault and old and not old.fault):
            poll.plan.set_timer(fetch.url, Timer(clock.unix_time()))
            if not is_same_answer(old, fetch) and (old or len(stored) < MOST_OTHER_HOSTS):
                stored[host] = fetch


async def list_roots(poll: PollContext) -> None:
    """Bring the top of the tree into line with robots.txt, the seeds and the options."""
    state, files, seeded = poll.state, poll.files, items_of(poll.watch.sitemaps)
    has_new_options = state.options != poll.options.options
    if not (may_be_walked(state) and (state.must_list_roots or has_new_options or seeded != state.seeded)):
        return
    await poll.load_all_files()
    is_first, choice = not state.poll_id, poll.options.options.sitemaps
    if has_new_options:
        if state.options.sitemaps != choice:  # what it has not been reading was skipped
            state.robots_backlog = state.probes_backlog = "late"
            poll.schedule.probed_at = 0
        state.options = poll.options.options
        files.reread(file for file in files.by_url.values() if file.is_index)
    for file in files.by_url.values():
        file.is_pending |= file.fetch.skipped in ("disallowed", *("max-sitemaps", "max-urls") * has_new_options)
    if choice in ("none", SEEDED):
        files.set_roots("guess", [], "")
        files.set_roots("robots", [], "")
    elif state.known_robots and not (state.robots == "html" and files.by_url):  # a maintenance page drops nothing
        robots = await yielding(parsing(await poll.writer.body(state.known_robots)))
        had = len(files.by_url)
        files.set_roots("robots", listed_urls(robots.sitemaps, state.known_robots.location), state.robots_backlog)
        state.robots_backlog = ""
        if had and not any(file.fetch.source == "robots" for file in files.by_url.values()):
            poll.schedule.probed_at = 0
    seeds = [] if choice == "none" else listed_urls(seeded, poll.origin)
    files.set_roots("seed", seeds, "first" if is_first else "late")
    state.seeded, state.must_list_roots = seeded, False
