"""Refuses gzip files that unpack to far more than real data does."""

from nidsmon.errors import InputError

MAX_EXPANSION = 900  # Deflate gives 1,032 at most, on a run of one byte.
_UNSUSPICIOUS_BYTES, _UNSUSPICIOUS_PACKETS = 32 << 20, 1 << 20


def refuse_bomb(name: str, stored: int, unpacked: int, packets: int = 0) -> None:
    """The counts are those so far. A real packet's time and headers take several bytes even when packed."""
    if unpacked > max(_UNSUSPICIOUS_BYTES, MAX_EXPANSION * stored) or packets > max(_UNSUSPICIOUS_PACKETS, stored):
        raise InputError(
            f"{name} looks like a gzip bomb: {stored:,} bytes unpack to {unpacked:,}; if you trust it, unpack it first"
        )
