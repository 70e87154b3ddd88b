"""Which proxy carries a request."""

from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from etdi.core.urls import is_loopback


def proxy_for(url: str) -> str | None:
    """Return the proxy that the environment or the system's settings name for this URL, or None for a direct request.

    A request to this machine is always direct: plain HTTP is trusted there only because it never leaves.
    """
    parts = urlsplit(url)
    if is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxies = getproxies()
    proxy = proxies.get(parts.scheme)
    if not proxy and not proxies.get("all", "").startswith("socks"):  # etdi's clients do not speak SOCKS
        proxy = proxies.get("all")
    if not proxy:
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
