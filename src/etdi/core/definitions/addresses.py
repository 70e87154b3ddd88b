"""The addresses that a wildcard or a host's name never grants, as they lead to this machine or to its credentials."""

from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

# Clouds answer at these, as at link-local addresses, with the machine's credentials.
_METADATA = """
    100.100.100.200 168.63.129.16 192.0.0.192 fd00:ec2::/32 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:42::42
"""
_NEARBY = """
    0.0.0.0/8 127.0.0.0/8 169.254.0.0/16 224.0.0.0/4 255.255.255.255 ::/127 fe80::/10 ff00::/8
"""
_RESERVED = [*map(ip_network, (_NEARBY + _METADATA).split())]
_ENDING_IN_IPV4 = [*map(ip_network, ("::/96", "::ffff:0:0/96", "::ffff:0:0:0/96", "64:ff9b::/96"))]


def address_of(host: str) -> Address | None:
    """Return the address that `host` spells, or None if it is a name."""
    try:
        return ip_address(host.strip("[]").partition("%")[0])
    except ValueError:
        return None


def is_reserved(host: str, own: Collection[Address | None] = ()) -> bool:
    """Whether a host is loopback, link-local, a cloud's metadata service, or among the machine's `own`."""
    address = address_of(host)
    if address is None:
        return f".{host.rstrip('.')}".endswith(".localhost")
    readings = [address]
    if isinstance(address, IPv6Address):
        readings += filter(None, [address.sixtofour])
        if any(address in network for network in _ENDING_IN_IPV4):
            readings.append(IPv4Address(address.packed[-4:]))
    return any(each in own or any(each in network for network in _RESERVED) for each in readings)
