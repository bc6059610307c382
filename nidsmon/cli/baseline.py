"""`nidsmon baseline`."""

import shlex
from typing import TYPE_CHECKING, Annotated

from typer import Option

from nidsmon.api.learning import Lesson
from nidsmon.api.sources import open_captures, open_interfaces
from nidsmon.cli import options
from nidsmon.cli.terminal import say, show, showing_progress, stopping_on_signal, training_progress
from nidsmon.errors import InputError
from nidsmon.privileges import drop_root
from nidsmon.wording import counted, duration, local_time, packets_in_words

if TYPE_CHECKING:
    from nidsmon.alerts.alert import Alert
    from nidsmon.training.baseline import Baseline

_DAY = 24 * 3600
_MOST_LISTED = 30


def baseline(
    output: options.ModelOutput,
    captures: options.OptionalCaptures = None,
    interface: options.Interface = None,
    seconds: options.Seconds = None,
    bpf: options.Filter = None,
    default: Annotated[bool, Option("--default", help="Use the model from now on, unless --model is given.")] = False,
    mutes: options.Mutes = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    force: options.Force = False,
) -> None:
    """Learn your network from captures, or from a day on an interface."""
    from nidsmon.settings import choose_model

    if bool(captures) == bool(interface or seconds):
        raise InputError("give either captures, or an interface with -i and --for")
    if captures:
        drop_root()
    source = open_captures(captures, bpf) if captures else open_interfaces(interface, bpf, seconds or _DAY)
    lesson = Lesson(source, output, device, mutes, force)
    with stopping_on_signal(source.stop), showing_progress(source):
        if source.is_interface:
            say(f"Listening on {source.name} for {duration(seconds or _DAY)}. Ctrl-C learns from the traffic so far.")
        lesson.listen()
    say(f"Read {packets_in_words(lesson.monitor.summary())}")
    with training_progress() as progress:
        result = lesson.learn(seed, progress)
    _report(result)
    if default:
        choose_model(str(output.resolve()))
        show(f"Saved in {output}. It is now the default.")
    else:
        show(f"Saved in {output}. Use it with --model, or run: nidsmon models --default {shlex.quote(str(output))}")


def _report(result: "Baseline") -> None:
    model, traffic = result.model, result.traffic
    show(
        f"Learned from {counted(traffic.fitted_flows, 'flow')}, and set the threshold on the "
        f"{traffic.later.flow_count:,} after them. Expect {model.false_alarm_rate:.2%} of flows to be anomalous."
    )
    for name, scale in model.encoding.scaling.items():
        column = model.schema.columns[name]
        if scale.tolerance and scale.high > scale.low + scale.tolerance:
            show(f"  Usual here: {column.meaning}: up to {column.in_words(scale.high)}")
    for alert in traffic.marked_normal[:_MOST_LISTED]:
        show(f"  Learned, as it is marked normal: {alert.host}  {alert.title}")
    if traffic.left_out:
        show(f"Left out {counted(traffic.left_out_flows, 'flow')} of {counted(len(traffic.left_out), 'incident')}:")
        for alert in traffic.left_out[:_MOST_LISTED]:
            show(f"  {local_time(alert.time):%Y-%m-%d %H:%M:%S}  {alert.host}  {alert.title}")
        show(f"If one is normal, mark it and run baseline again; for the first: {_marking(traffic.left_out[0])}")


def _marking(alert: "Alert") -> str:
    return f"nidsmon mute --normal --{'source' if alert.source else 'target'} {alert.host} --kind {alert.kind}"
