"""Reading which labels the domains or the sources have."""

from typing import Literal, NamedTuple

from sitesweep.storage.ledger.statements import TenantTables


class Labelled(NamedTuple):
    """Whose labels: the watched sources', every domain's, or those of one job's domains."""

    of: Literal["domains", "sources"]
    job_id: str | None = None


class Labels(TenantTables):
    async def stretch(self, labelled: Labelled, after: str, rows: int) -> tuple[list[str], str | None]:
        """Give the distinct label texts of about that many rows, and the domain to go on from unless they end."""
        values = {"job": labelled.job_id, "after": after, "skipped": rows - 1}
        table = "{labelled_visits}" if labelled.job_id else f"{{labelled_{labelled.of}}}"
        ahead = await self._read("labelled_ahead", values, labelled=table)
        until = ahead[0]["domain"] if ahead else None
        end = "domain <= :until" if until else "true"
        found = await self._read("distinct_labels", values | {"until": until}, labelled=table, end=end)
        return [row["labels"] for row in found], until
