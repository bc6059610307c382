"""The commands. Each imports what is heavy only when it runs, and every failure ends in one line."""

import os
import sys

import typer

from nidsmon.cli import baseline, compare, datasets, detect, extract, listings, mute, tables
from nidsmon.cli.process import tune_memory
from nidsmon.cli.terminal import report_logs, say
from nidsmon.errors import InputError, NidsmonError, in_one_line

app = typer.Typer(
    help="From packets to explained alerts. Try `nidsmon demo`.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    add_completion=False,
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


def main() -> int:
    tune_memory()
    report_logs()
    try:
        if not sys.argv[1:] and sys.stdin.isatty() and detect.has_terminal():
            detect.launch()
            return 0
        return app(sys.argv[1:] or ["--help"], prog_name="nidsmon", standalone_mode=False) or 0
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
