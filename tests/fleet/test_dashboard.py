import pytest

from tests.dashboard.tour import take_the_tour


@pytest.mark.long
def test_the_main_pages_in_a_browser(fleet, tab, cli, sites):
    take_the_tour(tab, cli, sites)
