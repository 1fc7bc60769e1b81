"""An import's job: its id, and what it counts in `skipped`."""

JOB_PREFIX = "import-"  # then a digest of what is imported, and from the second time on, a dash and that number

DAMAGED = "damaged"
OUTSIDE = "outside-list"
NOT_ROBOTS = "not-robots"
UNCAPTURED = "not-captured"
REJECTED = "rejected-row"

PASSED_OVER = {
    DAMAGED: "Damaged records, which were skipped",
    OUTSIDE: "Captures of sites outside the list",
    NOT_ROBOTS: "Captures of something other than a domain's robots.txt",
    UNCAPTURED: "Listed domains with no capture, which are unknown and not in the job",
    REJECTED: "Rejected rows of the list, which `sitesweep seeds` shows",
}


def first_import_of(job_id: str) -> str:
    """The same for every import of the same files. Any other job's id stays as it is."""
    return "-".join(job_id.split("-")[:2]) if job_id.startswith(JOB_PREFIX) else job_id
