"""The commands. Each imports what is heavy only when it runs, and every failure ends in one line."""

import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from nidsmon.cli import baseline, compare, datasets, detect, extract, listings, mute, tables
from nidsmon.cli.options import option
from nidsmon.cli.process import tune_memory
from nidsmon.cli.run import has_terminal
from nidsmon.cli.terminal import handling, report_logs, say, show
from nidsmon.errors import InputError, NidsmonError, in_one_line
from nidsmon.privileges import drop_root

_OPEN_INTERFACES = ("watch", "baseline")

app = typer.Typer(
    help="From packets to explained alerts. Try `nidsmon demo`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    detect.demo,
    detect.watch,
    detect.replay,
    baseline.baseline,
    mute.mute,
    extract.extract,
    tables.train,
    tables.score,
    tables.evaluate,
    compare.compare,
    listings.models,
    listings.interfaces,
):
    app.command()(command)
app.add_typer(datasets.app)


def _show_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        show(f"nidsmon {version('nidsmon')}")
        raise typer.Exit


@app.callback()
def _prepare(
    context: typer.Context,
    settings: Annotated[
        Path | None, option("--settings", metavar="FILE", help="Instead of your own settings.toml.")
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    from nidsmon.cli.defaults import defaults_of
    from nidsmon.settings import OTHER_FILE

    if context.invoked_subcommand not in _OPEN_INTERFACES:
        drop_root()
    if settings:
        os.environ[OTHER_FILE] = str(settings.absolute())
    group: Any = context.command
    context.default_map = defaults_of(group.commands, context)


def _run(arguments: list[str]) -> int:
    return app(arguments, prog_name="nidsmon", standalone_mode=False) or 0


def _launch() -> int:
    """Offer the interfaces, a capture or the demo, and come back with the cause if the choice cannot be opened."""
    from nidsmon.ui.launcher import Launcher

    problem = ""
    while choice := Launcher(problem).run():
        try:
            if choice.capture:
                return _run(["replay", "--", str(choice.capture)])
            return _run(["watch", "-i", choice.interface] if choice.interface else ["demo"])
        except InputError as error:
            problem = str(error)
    return 0


def main() -> int:
    tune_memory()
    report_logs()
    try:
        with handling(signal.SIGTERM, signal.default_int_handler):  # So that no temporary file stays behind.
            if not sys.argv[1:] and sys.stdin.isatty() and has_terminal():
                return _launch()
            return _run(sys.argv[1:] or ["--help"])
    except typer.TyperException as error:
        return _fail(error.format_message(), 2)
    except NidsmonError as error:
        return _fail(str(error), 2 if isinstance(error, InputError) else 1)
    except OSError as error:
        return _fail(in_one_line(error), 1)
    except Exception as error:
        if os.environ.get("NIDSMON_TRACEBACK"):
            raise
        return _fail(f"{in_one_line(error)}; set NIDSMON_TRACEBACK=1 for details", 1)


def _fail(message: str, status: int) -> int:
    say(f"nidsmon: {message}")
    return status
