"""IP addresses, CIDRs and URLs, as Go reads them."""

import re
from ipaddress import IPv4Address, IPv4Interface, IPv6Address, IPv6Interface, ip_address, ip_interface
from urllib.parse import SplitResult, parse_qs, quote, unquote_to_bytes, urlsplit

from tutti.fit.devices.cel_library.values import (
    BOOL,
    DYN,
    INT,
    MAP,
    STRING,
    Custom,
    Table,
    custom,
    succeeds,
    text_of,
)

_HOST = re.compile(r"(\[[^\]]*\]|[^\s\[\]\\^`{|}]*?)(?::([0-9]*))?")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2})")
_ESCAPED_PATH = re.compile(r"[\w\-.~!$&'()*+,;=:@\[\]%/]*", re.ASCII)


def _address(value: Custom | str) -> IPv4Address | IPv6Address:
    address = ip_address(value if isinstance(value, str) else text_of(value, "network address"))
    if isinstance(address, IPv6Address) and (address.scope_id or address.ipv4_mapped):
        raise ValueError(f"{value!r} has a zone, or is an IPv4 address written as IPv6")
    return address


def _ip(text: str) -> Custom:
    return custom("network address", str(_address(text)))


def _is_link_local_multicast(value: Custom) -> bool:
    packed = _address(value).packed
    return packed[:3] == b"\xe0\0\0" if len(packed) == 4 else packed[0] == 0xFF and packed[1] & 0xF == 2


def _is_global_unicast(value: Custom) -> bool:
    address = _address(value)
    special = address.is_unspecified or address.is_loopback or address.is_multicast or address.is_link_local
    return not special and str(address) != "255.255.255.255"


def _prefix(value: Custom | str) -> IPv4Interface | IPv6Interface:
    address, _, bits = (value if isinstance(value, str) else text_of(value, "CIDR")).partition("/")
    if not re.fullmatch(r"0|[1-9][0-9]*", bits):
        raise ValueError(f"{value!r} is not a CIDR")
    return ip_interface(f"{_address(address)}/{bits}")


def _contains(outer: Custom, inner: Custom | str) -> bool:
    large, small = _prefix(outer).network, _prefix(inner).network
    return small.network_address in large and large.prefixlen <= small.prefixlen


def url(text: str) -> Custom:
    parts = urlsplit(text)
    is_absolute = parts.scheme or text.startswith("/") or text == "*"
    if not is_absolute or re.search(r"^ |[\x00-\x1f\x7f]", text) or _BAD_ESCAPE.search(parts.path):
        raise ValueError(f"{text!r} is not a URL")
    value = custom("URL", text)
    _host(value)
    return value


def _parts(value: Custom) -> SplitResult:
    return urlsplit(text_of(value, "URL"))


def _host(value: Custom) -> re.Match[str]:
    """Its groups are the name and the port."""
    host = _HOST.fullmatch(_parts(value).netloc.rpartition("@")[2])
    if host is None or (":" in host[1] and host[1][0] != "["):
        raise ValueError(f"{text_of(value, 'URL')!r} has no valid host")
    return host


def _escaped_path(value: Custom) -> str:
    path = _parts(value).path
    if not path.startswith("/"):
        return ""
    return path if _ESCAPED_PATH.fullmatch(path) else quote(unquote_to_bytes(path), safe="$&+,/:;=@")


def _query(value: Custom) -> dict[str, list[str]]:
    valid = (
        pair for pair in _parts(value).query.split("&") if ";" not in pair and not _BAD_ESCAPE.search(pair)
    )
    return parse_qs("&".join(valid), keep_blank_values=True)


FUNCTIONS: Table = [
    ("ip", [STRING], DYN, _ip),
    ("isIP", [STRING], BOOL, succeeds(_address)),
    ("ip.isCanonical", [STRING], BOOL, lambda text: str(_address(text)) == text),
    (".family", [MAP], INT, lambda value: _address(value).version),
    (".isUnspecified", [MAP], BOOL, lambda value: _address(value).is_unspecified),
    (".isLoopback", [MAP], BOOL, lambda value: _address(value).is_loopback),
    (".isLinkLocalUnicast", [MAP], BOOL, lambda value: _address(value).is_link_local),
    (".isLinkLocalMulticast", [MAP], BOOL, _is_link_local_multicast),
    (".isGlobalUnicast", [MAP], BOOL, _is_global_unicast),
    ("cidr", [STRING], DYN, lambda text: custom("CIDR", str(_prefix(text)))),
    ("isCIDR", [STRING], BOOL, succeeds(_prefix)),
    (".containsIP", [MAP, (MAP, STRING)], BOOL, lambda cidr, ip: _address(ip) in _prefix(cidr).network),
    (".containsCIDR", [MAP, (MAP, STRING)], BOOL, _contains),
    (".ip", [MAP], DYN, lambda cidr: _ip(str(_prefix(cidr).ip))),
    (".masked", [MAP], DYN, lambda cidr: custom("CIDR", str(_prefix(cidr).network))),
    (".prefixLength", [MAP], INT, lambda cidr: _prefix(cidr).network.prefixlen),
    ("url", [STRING], DYN, url),
    ("isURL", [STRING], BOOL, succeeds(url)),
    (".getScheme", [MAP], STRING, lambda value: _parts(value).scheme),
    (".getHost", [MAP], STRING, lambda value: _host(value)[0]),
    (".getHostname", [MAP], STRING, lambda value: _host(value)[1].strip("[]")),
    (".getPort", [MAP], STRING, lambda value: _host(value)[2] or ""),
    (".getEscapedPath", [MAP], STRING, _escaped_path),
    (".getQuery", [MAP], MAP, _query),
]
