"""The product's messages advise someone at a terminal. On a page, the advice names what the page offers."""

import re

# Whole phrases, since a message may quote a user's own text, and that must stay as it is.
ON_A_PAGE = {
    "Give a higher one with --budget-usd.": "Retry with a higher budget.",
    "then retry with --assume done or --assume not-done, and --reason.": (
        "then retry, and say whether it happened and how you know."
    ),
    "add --assume not-done and --reason.": "choose “it did not happen”, and say how you know.",
    "--assume applies only to": "An assumption applies only to",
    "--assume takes done, not-done or failed.": "Say whether it happened or not.",
    "add --assume failed and --reason.": "choose “its failure is final”, and say how you know.",
    "A playback (--playback) tests": "A replay with the answers from the record tests",
    " Give one with --reason.": "",
    "Name an evaluator with --evaluator.": "Choose an evaluator.",
    "Use --repeats 2.": "Start a study with 2 replays of each.",
    "Narrow the filters or give --limit.": "Narrow the filters, or fill in “At most”.",
    "Pick it with --workflow.": "Pick one.",
    "Say where it is today with --code ": "An engineer can backtest it where the code is: onrecord backtest --code ",
    "Use --concurrency 1.": "An engineer can run it from a terminal, with `--concurrency 1`.",
    "Name the claim or customer with --subject.": "Name the claim or customer.",
    "Give either the id of what to export, or --subject.": "Name the subject to export.",
    "Say what to erase with either --subject or --execution.": "Name one subject or one execution to erase.",
    "`--execution` erases those.": "Erase those executions from their own pages.",
    "; --yes finishes it.": "; the next erasure finishes it.",
    "`onrecord hold` lists the holds, and `onrecord hold --release` ends one.": "The holds are under Evidence.",
    "Give --key to use your copy.": "To use your own copy, run `onrecord verify` with `--key`.",
    "name the good one with --positive.": "calibrate again with `onrecord calibrate --positive`.",
    "No route takes this method at this address. /openapi.json lists the routes.": "No page has this address.",
}
_PHRASES = re.compile("|".join(map(re.escape, ON_A_PAGE)))


def for_a_page(message: str) -> str:
    return _PHRASES.sub(lambda found: ON_A_PAGE[found[0]], message)
