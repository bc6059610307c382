"""What an attacker would send to exhaust a monitor. These captures are files, and are never sent."""
