"""The user's own files: `settings.toml` and `mutes.toml`, in the platform's folder for configuration."""

from pathlib import Path

import platformdirs
import tomlkit
from tomlkit.exceptions import TOMLKitError

from nidsmon.errors import InputError
from nidsmon.storage import replacing

FORMAT_VERSION = 1
MAX_FILE_BYTES = 1 << 20
_SETTINGS = "settings.toml"
_KEYS = ("format_version", "model")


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
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as stream:
        stream.write(document.as_string().encode())


def chosen_model() -> str | None:
    """The name or folder that the user made the default."""
    path = user_file(_SETTINGS)
    settings = read_toml(path)
    if unknown := settings.keys() - set(_KEYS):
        raise InputError(f"{path}: there is no setting {min(unknown)!r}")
    return str(settings["model"]) if "model" in settings else None


def choose_model(model: str) -> None:
    path = user_file(_SETTINGS)
    settings = read_toml(path)
    settings["model"] = model
    write_toml(path, settings)
