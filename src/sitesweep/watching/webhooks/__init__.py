"""Delivering the feed to webhooks.

`batches` makes the body of a delivery. `delivery` leases each webhook that is behind, and signs and posts its next
batch. `status` says how each is doing. A webhook's URL and secret are never shown or logged.
"""
