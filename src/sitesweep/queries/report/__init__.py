"""The AI-crawler report, and its series over jobs.

`counting` goes through the results, in steps if need be. `tallies` adds them up, with `groups`, `hosts`, `adoption` and
`names` for the parts. `kept` has the figures of pruned jobs. `reports` and `series` answer the queries, and `writing`
gives the answers as `text`, `series_text` or `csv_rows`.
"""
