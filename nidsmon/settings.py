"""The user's own files: `settings.toml` and `mutes.toml`, in the platform's folder for configuration."""

import difflib
import os
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import platformdirs
import tomlkit
from tomlkit.exceptions import TOMLKitError

from nidsmon.errors import InputError
from nidsmon.storage import is_stream, replacing, write_through

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20
OTHER_FILE = "NIDSMON_SETTINGS"  # The variable that names one.
SECTIONS = ("watch", "replay")  # They hold those commands' options.
_TEXTS = ("model", "device", "sensitivity")


def user_file(name: str) -> Path:
    return platformdirs.user_config_path("nidsmon") / name


def read_toml(path: Path, introduction: str = "") -> tomlkit.TOMLDocument:
    """With its comments, so that it can be written back. A file that is missing starts with `introduction`."""
    try:
        if not path.exists():
            return tomlkit.parse(f"{introduction}format_version = {FORMAT_VERSION}\n")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MiB")
        document = tomlkit.parse(path.read_text("utf-8-sig"))
    except (OSError, UnicodeError, TOMLKitError) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from error
    if document.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} has format {document['format_version']!r}; upgrade nidsmon to use it")
    return document


def write_toml(path: Path, document: tomlkit.TOMLDocument) -> None:
    if is_stream(path):
        raise InputError(f"{path} is not a file that could be changed")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        write_through(stream, document.as_string().encode())


def settings_file() -> Path:
    return Path(os.environ.get(OTHER_FILE) or user_file("settings.toml"))


def read_settings() -> dict[str, Any]:
    """The commands check what is inside the sections."""
    path = settings_file()
    if os.environ.get(OTHER_FILE) and not path.exists():
        raise InputError(f"there is no settings file {path}")
    settings = read_toml(path).unwrap()
    check_keys(settings, ("format_version", *_TEXTS, *SECTIONS), "", "; options go under [watch] or [replay]")
    for key, value in settings.items():
        if key in SECTIONS and not isinstance(value, dict):
            raise InputError(f"{path}: start that section with the line [{key}]")
        if key in _TEXTS and not isinstance(value, str):
            raise InputError(f"{path}: {key} must be a text in quotes, not {value!r}")
    return settings


def check_keys(keys: Iterable[str], known: Collection[str], place: str, advice: str = "") -> None:
    for key in keys:
        if key not in known:
            alike = difflib.get_close_matches(key.lower(), known, 1, 0.7)
            hint = f"; did you mean {alike[0]!r}?" if alike else advice
            raise InputError(f"{settings_file()}: there is no setting {key!r}{place}{hint}")


def beside_settings(name: str) -> Path:
    """A path in the settings means the same in whatever folder a command runs."""
    return settings_file().absolute().parent / os.path.expanduser(name)  # noqa: PTH111 (it never raises)


def model_named(name: str) -> str:
    """A folder, or else the name of a bundled model."""
    return str(beside_settings(name)) if "/" in name or beside_settings(name).is_dir() else name


def chosen_model() -> str | None:
    """The name or folder that the user made the default."""
    name = read_settings().get("model")
    return model_named(name) if name else None


def choose_model(model: str) -> None:
    settings = read_toml(settings_file())
    settings["model"] = model
    write_toml(settings_file(), settings)
