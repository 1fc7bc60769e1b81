"""What an import counts in its job's `skipped`."""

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
