"""Link types, as capture files number them."""

ETHERNET, FDDI, PPPOE, CISCO_HDLC, WIFI, LINUX_COOKED = 1, 10, 51, 104, 105, 113
RADIOTAP, PPI, NFLOG, LINUX_COOKED_V2 = 127, 192, 239, 276
LOOPBACK = (0, 108)
PPP = (9, 50)
RAW_IP = (12, 14, 101, 228, 229)

_UNSUPPORTED_NAMES = {
    6: "Token Ring", 7: "ARCNET", 8: "SLIP", 100: "ATM", 106: "IP over ATM", 107: "Frame Relay", 109: "OpenBSD IPsec",
    117: "pflog", 119: "802.11 with Prism header", 123: "SunATM", 129: "ARCNET", 140: "SS7 MTP2", 143: "DOCSIS",
    **dict.fromkeys(range(147, 163), "private use"), 163: "802.11 with AVS header", 178: "Juniper Ethernet",
    **dict.fromkeys((187, 201, 251, 254, 256), "Bluetooth"), **dict.fromkeys((186, 189, 220, 249), "USB"),
    **dict.fromkeys((195, 215, 230), "802.15.4"), 197: "ERF", 204: "PPP with direction", 226: "Solaris ipnet",
    227: "SocketCAN", 231: "D-Bus", 242: "IP over InfiniBand", 247: "InfiniBand", 252: "Wireshark exported PDU",
    253: "Netlink", 258: "Apple PKTAP",
}  # fmt: skip


def describe_unsupported(link_type: int) -> str:
    name = _UNSUPPORTED_NAMES.get(link_type)
    return f"{link_type} ({name})" if name else str(link_type)
