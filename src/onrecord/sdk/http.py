"""HTTP clients for the official packages. They are ordinary ones, since a workflow records any client's model calls."""

import sys
from importlib import import_module
from typing import Any


def _httpx() -> Any:
    """Gives httpx2, or httpx if the official packages that the application has imported are from before httpx2."""
    imported = [module for name in ("openai", "anthropic") if (module := sys.modules.get(f"{name}._base_client"))]
    return import_module("httpx" if imported and not any(hasattr(one, "httpx2") for one in imported) else "httpx2")


def http_client(**options: Any) -> Any:
    """Gives an `httpx2.Client` with these options, which follows redirects."""
    return _httpx().Client(**{"follow_redirects": True, **options})


def async_http_client(**options: Any) -> Any:
    """Gives an `httpx2.AsyncClient` with these options, which follows redirects."""
    return _httpx().AsyncClient(**{"follow_redirects": True, **options})
