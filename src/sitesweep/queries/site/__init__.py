"""What a page shows of one domain, within a time that a page can wait. `details` gathers the rest."""
