"""Picks the proxy for an address from the environment, as the HTTP client of the vendors' own packages does."""

import re
from ipaddress import ip_address, ip_network
from urllib.parse import SplitResult, urlsplit

_ENTRY = re.compile(r"(?:(?P<scheme>\w+)://)?(?P<host>\[[^\]]+\](?:/\d+)?|[^:]+|[0-9a-f:./]+?)(?::(?P<port>\d{1,5}))?")
_USUAL_PORTS = {"http": 80, "https": 443}


def proxy_for(url: str) -> str | None:
    from urllib.request import getproxies, getproxies_environment, proxy_bypass

    parts, settings = urlsplit(url), getproxies()
    proxy = settings.get(parts.scheme) or settings.get("all")
    if not proxy or _is_loopback(parts.hostname or ""):
        return None
    if any(_exempts(entry, parts) for entry in settings.get("no", "").lower().replace(",", " ").split()):
        return None
    if not getproxies_environment() and proxy_bypass(parts.netloc):  # the settings of macOS or Windows
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _exempts(entry: str, parts: SplitResult) -> bool:
    """Says whether an entry of NO_PROXY covers an address. One that cannot be read covers none."""
    host = (parts.hostname or "").rstrip(".")
    if entry == "*" or _is_within(host, entry):
        return True
    if (found := _ENTRY.fullmatch(entry)) is None or found["scheme"] not in (None, "all", parts.scheme):
        return False
    if found["port"] and int(found["port"]) != (parts.port or _USUAL_PORTS.get(parts.scheme)):
        return False
    name = found["host"].rstrip("/.")
    if name == "*" or _is_within(host, name.replace("[", "").replace("]", "")):
        return True
    if name.startswith((".", "*.")):
        return host.endswith(name.removeprefix("*"))
    is_exact = found["scheme"] and not name.startswith("*")
    return host == name if is_exact else f".{host}".endswith(f".{name.removeprefix('*')}")


def _is_within(host: str, network: str) -> bool:
    try:
        return ip_address(host) in ip_network(network, strict=False)
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified
