"""Importing the robots.txt captures of web archives, as a job that fetches nothing.

`files` finds the WARC files, `records` streams them past any damage, and `responses` reads the HTTP in a record.
`captures` keeps those that matter in a database on disk, since a redirect's target may lie in any file, and `scan`
fills it. `visits` then answers a visit's requests from there, and `job` takes the visits through the pipeline's steps.
"""
