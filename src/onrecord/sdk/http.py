"""HTTP clients for the official packages. They are ordinary ones, since a workflow records any client's model calls."""

from typing import Any

import httpx2


def http_client(**options: Any) -> httpx2.Client:
    """Gives an `httpx2.Client` with these options, which follows redirects."""
    return httpx2.Client(**{"follow_redirects": True, **options})


def async_http_client(**options: Any) -> httpx2.AsyncClient:
    """Gives an `httpx2.AsyncClient` with these options, which follows redirects."""
    return httpx2.AsyncClient(**{"follow_redirects": True, **options})
