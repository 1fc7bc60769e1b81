"""Records and bodies. No other code knows where they lie in the store, or in which layout.

A record is found by its domain and job, as the ledger gives them, and a body through the fetch that names it.
In the layout `files` each is an object, named by `keys`. In `packed` a visit is an item of a segment: `segments` has
that format, `items` fetches them, and `compaction` writes and removes segments.

The layout decides only how visits are written, so a store works while it holds both. `Archive` is built up in
`reading`, `adding`, `removing`, `restoring` and `converting`; `writing` has what one visit stores.
`watches` has what polls store, and `seen` each watched domain's set of URLs.
`updating` corrects what an older release's record says of robots.txt, as it is loaded.
"""

from sitesweep.archive.adding import VISITS_IN_A_SEGMENT, wants_more
from sitesweep.archive.converting import Archive
from sitesweep.archive.keys import BodyKind
from sitesweep.archive.reading import READS_AT_ONCE
from sitesweep.archive.removing import Removal
from sitesweep.archive.writing import StoredRecord, VisitWriter, locations_of

__all__ = [
    "READS_AT_ONCE",
    "VISITS_IN_A_SEGMENT",
    "Archive",
    "BodyKind",
    "Removal",
    "StoredRecord",
    "VisitWriter",
    "locations_of",
    "wants_more",
]
