"""A chosen column, and the sheets or zip members that lack it."""

import io

import pytest

from sitesweep.formats.seeds import Rejected, Seed, SeedFileError, read_seeds
from tests.formats.test_seed_formats import workbook, zipped

CLIENTS = {"A1": "Ours", "B1": "Theirs", "A2": "oak.test", "B2": "rival.test"}
LEADS = {"A1": "Name", "B1": "Website", "A2": "Elm", "B2": "elm.test"}


def read(data, column):
    rows = list(read_seeds(io.BytesIO(data), column=column))
    reports = [(row.position, row.reason) for row in rows if isinstance(row, Rejected)]
    return [row.domain for row in rows if isinstance(row, Seed)], reports


@pytest.mark.parametrize(
    ("data", "place"),
    [
        (workbook(Leads=LEADS, Clients=CLIENTS), 'sheet "Leads"'),
        (zipped({"a.csv": "Ours,Theirs\noak.test,rival.test", "b.csv": "Name,Website\nElm,elm.test"}), "b.csv"),
    ],
    ids=["workbook", "zip"],
)
def test_a_part_without_the_chosen_column_is_read_by_its_own(data, place):
    said = 'it has no column "Ours", so its domains are taken from "Website"'
    assert read(data, "Ours") == (["oak.test", "elm.test"], [(place, said)])


def test_a_part_whose_own_column_is_unclear_is_reported_with_the_cure():
    domains, ((place, reason),) = read(workbook(Clients=CLIENTS, Leads=LEADS), "Website")
    assert (domains, place) == (["elm.test"], 'sheet "Clients"')
    assert (
        reason
        == 'skipped: it has no column "Website", and several others hold domains; give that name to the right one'
    )


def test_a_column_that_no_part_has_refuses_the_file_before_any_row():
    with pytest.raises(SeedFileError, match='there is no column "Typo"'):
        next(read_seeds(io.BytesIO(workbook(Leads=LEADS, More=LEADS)), column="Typo"))
