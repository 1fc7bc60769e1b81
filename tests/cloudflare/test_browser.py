from tests.cloudflare.harness.worker import TOKEN
from tests.dashboard.tour import Tour


def test_the_main_pages_in_a_browser(worker, tab, sites):
    worker.configure(shortest_every=1)
    Tour(tab, sites, worker.url, TOKEN, worker.cron).take()
