"""The settings file as defaults for the commands' options, so that a flag always wins."""

from typing import Any

from typer import BadParameter

from nidsmon.errors import InputError
from nidsmon.settings import SECTIONS, beside_settings, check_keys, model_named, read_settings, settings_file

_FOR_ONE_RUN = {"force", "each", "output", "format", "cluster", "workers"}


def defaults_of(commands: dict[str, Any], context: Any) -> dict[str, dict[str, Any]]:
    """For each command, by the names of its parameters."""
    settings = read_settings()
    defaults: dict[str, dict[str, Any]] = {}
    for name, command in commands.items():
        options = _options_of(command)
        shared = ["device", "sensitivity"] if name in SECTIONS else ["device"]
        values = {key: settings[key] for key in shared if key in settings and key in options}
        own = {key.replace("_", "-"): value for key, value in settings.get(name, {}).items()}
        check_keys(own, options, f" in [{name}]")
        defaults[name] = {
            options[key].name: _value(options[key], key, value, context) for key, value in (values | own).items()
        }
    return defaults


def _options_of(command: Any) -> dict[str, Any]:
    named = {flag[2:]: option for option in command.params for flag in option.opts if flag.startswith("--")}
    return {key: option for key, option in named.items() if key not in _FOR_ONE_RUN}


def _value(option: Any, key: str, value: Any, context: Any) -> Any:
    """As it would be typed."""
    parts = value if isinstance(value, list) and option.multiple else [value]
    if not all(isinstance(part, str | int | float) and isinstance(part, bool) == option.is_flag for part in parts):
        wanted = "true or false" if option.is_flag else "a text in quotes or a number"
        raise InputError(f"{settings_file()}: {key} must be {wanted}, not {value!r}")
    if option.is_flag:
        return value
    typed: Any = [str(part) for part in parts] if option.multiple else str(value)
    if key == "model":
        typed = model_named(typed)
    elif (option.metavar or "").startswith("FILE") and typed != "-":
        typed = str(beside_settings(typed))
    try:
        option.process_value(context, typed)
    except BadParameter as error:
        raise InputError(f"{settings_file()}: {key}: {error.message}") from error
    return typed
