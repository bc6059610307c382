"""Under sudo, root serves only to open interfaces. Everything else is done as the user who invoked it."""

import os
import pwd
from collections.abc import Iterator
from contextlib import contextmanager


def _invoking_user() -> int:
    """0 unless the process has root by way of sudo."""
    return int(os.environ.get("SUDO_UID", 0)) if os.getuid() == 0 else 0


def set_root_aside() -> None:
    """Read and write as the user, in their home. `root_for_the_last_time` can still take root back."""
    if not (uid := _invoking_user()) or os.geteuid() != 0:
        return
    user = pwd.getpwuid(uid)
    gid = int(os.environ.get("SUDO_GID", user.pw_gid))
    os.initgroups(user.pw_name, gid)
    os.setgid(gid)
    os.seteuid(uid)
    os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)


def drop_root() -> None:
    """Become the user for good."""
    if uid := _invoking_user():
        set_root_aside()
        os.seteuid(0)  # Only root can give up the real and the saved id.
        os.setuid(uid)


@contextmanager
def root_for_the_last_time() -> Iterator[None]:
    """If the block fails, root is only set aside, so that another interface can be tried."""
    if _invoking_user():
        os.seteuid(0)
    try:
        yield
    finally:
        set_root_aside()
    drop_root()


def has_dropped_root() -> bool:
    return os.environ.get("SUDO_UID") == str(os.getuid()) != "0"
