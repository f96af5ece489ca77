"""The program of a process that seals traces for a server. It ends when the server closes its input, or dies."""

import gc
import json
import signal
import sys
from pathlib import Path

from onrecord.intake.sealing_traces import seal_page
from onrecord.store.database import Database


def main() -> None:
    """Reads where the store is, and then answers each page with its outcomes, or with null if it could not seal it."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C goes to the whole group, and the server decides
    replies, sys.stdout = sys.stdout, sys.stderr  # a plug-in may print
    home, url = json.loads(input())
    database = Database(Path(home), url)
    gc.set_threshold(100_000)  # a page's objects are freed together, and hardly any form a cycle
    for line in sys.stdin:
        try:
            counts = seal_page(database, *json.loads(line))
        except Exception:  # the server tries the page itself, and reports the error
            counts = None
        print(json.dumps(counts), file=replies, flush=True)
    database.close()


if __name__ == "__main__":
    main()
