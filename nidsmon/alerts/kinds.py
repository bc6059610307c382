"""The kinds of alert. Apart from the rest, so that a command can list them without importing torch."""

# In the order of their signature numbers: add new ones at the end.
KINDS = (
    "unusual",
    "port-scan",
    "sweep",
    "flood",
    "password-guessing",
    "slow-http",
    "dns-tunnel",
    "icmp-tunnel",
    "upload",
    "beacon",
)
