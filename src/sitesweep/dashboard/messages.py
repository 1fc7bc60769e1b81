"""Messages that were written for the command line or the API, in the words of the pages."""

import re

_INVALID = re.compile(
    r"(?:in the query|an option has a value that cannot be used): (.*?)(?: - at `(?:key` in `)?\$\.(\w+).*)?"
)
_FIELDS = {
    "search": "the name",
    "q": "the search",
    "url": "the URL",
    "agent": "the crawler",
    "allowedFor": "the crawler",
    "labels": "the label",
    "maxUrls": "the limit on URLs",
    "labelColumns": "the choice of columns",
    "before": "the place in the list",
    "cursor": "the place in the list",
}
_CAUSES = {
    r"`str` of length <= (\d+)": r"it may have up to \1 characters",
    r"`array` of length <= (\d+)": r"up to \1 can be chosen",
    r"`int` >= (\d+)": r"it must be \1 or more",
    r"`int` <= (\d+)": r"it may be up to \1",
    r"`int": "it must be a whole number",
    r"enum value": "it is none of the choices",
    r"is given twice": "it is given twice",
}
_PHRASES = {
    "--label-column": "“Columns to group by”",
    "--column": "“Column with the domains”",
    "left out by --sitemaps": "left out by the sweep's choice of sitemaps",
    "left out by --since": "left out as too old",
    "by --max-sitemaps": "by the sweep's limit on sitemaps",
    "by --max-urls": "by the sweep's limit on URLs",
    "use --series": "see the trend",
    " --panel, --label and --job make them comparable.": "",
    " Choose the jobs with --job.": "",
    ", which --job can name": "",
    "; --gaps lists them": "",
    "; --job latest leaves them out": "",
    "choose some, or use `export problems`": "choose a label under Domains, or export the table of problems",
    "`cursor` is not one that this API gave": "this link names no place in the list",
    "`verdict` goes with `agent`, which must be": "the crawler must be",
    "the ledger, the store or the queue does not answer": "the server's storage does not answer",
}


def plainly(text: str) -> str:
    if invalid := _INVALID.fullmatch(text):
        field = _FIELDS.get(invalid[2], f"the {invalid[2]}") if invalid[2] else "a part of this address"
        found = (match.expand(words) for pattern, words in _CAUSES.items() if (match := re.search(pattern, invalid[1])))
        usual = "write it as name=value" if field == "the label" else "it has a form or a character that is not allowed"
        return f"{field} cannot be used: {next(found, usual)}"
    for phrase, words in _PHRASES.items():
        text = text.replace(phrase, words)
    return text
