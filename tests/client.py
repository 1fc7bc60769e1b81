"""A local client that has the service's functions as methods, so that a test can say `rig.client.prune(1)`."""

from functools import partial

from sitesweep.answers.details import PolledChanges, domain_details
from sitesweep.answers.report.reports import report_in_steps
from sitesweep.answers.report.series import JobChoice, series_in_steps
from sitesweep.contracts.jobs import Listing
from sitesweep.contracts.sources import Source
from sitesweep.maintenance.convert import convert_a_slice
from sitesweep.maintenance.verify import verify_tenant
from sitesweep.queueing import dead_letters
from sitesweep.service import administration, events, jobs, results, sweeps, watched_sites
from sitesweep.service.inputs import WatchList
from sitesweep.service.operations import LocalClient
from sitesweep.sweeps.exports import request_export
from sitesweep.sweeps.pending_lists import save_pending

SHORT_NAMES = {
    "acknowledge": "acknowledge_events",
    "cancel": "cancel_job",
    "domain": "get_domain",
    "domains": "find_domains",
    "forget": "forget_domain",
    "job": "job_progress",
}
ON_THE_TENANT = {
    "purge": dead_letters.purge,
    "replay": dead_letters.replay,
    "report_in_steps": report_in_steps,
    "save_pending": save_pending,
}


class Client(LocalClient):
    def __getattr__(self, name):
        if name in ON_THE_TENANT:
            return partial(ON_THE_TENANT[name], self.tenant)
        for module in (administration, events, jobs, results, sweeps, watched_sites):
            function = getattr(module, SHORT_NAMES.get(name, name), None)
            if getattr(getattr(function, "function", function), "__module__", None) == module.__name__:
                return partial(function, self)
        raise AttributeError(name)

    async def watch(self, rows, options):
        """A row is a `Source`, or a `Listing` for a whole site."""
        sources = [
            Source(domain=row.domain, labels=row.labels, files=row.sitemaps) if isinstance(row, Listing) else row
            for row in rows
        ]
        listed = WatchList({each.name: each for each in sources})
        return await watched_sites.watch(self, listed, options, watched_sites.Adding())

    def jobs(self):
        return jobs.list_jobs.items(self)

    async def start_export(self, query):
        return await request_export(self.tenant, query, self.caller)

    async def dead_letter_count(self):
        return sum((await self.tenant.dead_letters.counts(None)).values())

    async def check(self, agent, urls, job):
        return (await results.check(self, agent, urls, job)).results

    async def history(self, domain):
        return (await results.get_history(self, domain)).items

    async def domain_details(self, domain, job, at_length):
        read = partial(domain_details, self.tenant, polls=PolledChanges({}), job=job, at_length=at_length)
        return await results.read_result(self, domain, job, read)

    async def series_in_steps(self, query, seconds):
        return await series_in_steps(self.tenant, query, seconds, JobChoice())

    async def add_webhook(self, url, chosen):
        return await events.add_webhook(self, events.webhook_request(url, chosen))

    async def feed(self, chosen, **paging):
        return await events.read_feed(self, **events.feed_arguments(chosen), **paging)

    async def consumers(self):
        return (await events.list_consumers(self)).items

    async def metrics(self):
        return (await administration.metrics(self)).content

    async def verify(self, repair, report):
        return await verify_tenant(self.tenant, repair, report)

    async def convert_a_slice(self, layout):
        return await convert_a_slice(self.services, layout)
