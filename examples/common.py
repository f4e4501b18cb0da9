"""What the Python examples share: checks of their arguments, and the plot of a loss."""

from __future__ import annotations

import io
import math
import statistics
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path

PLOT_FORMATS = (".svg", ".png", ".pdf")
PLOT_POINTS = 100


def run(action: Callable[[Namespace], None], parser: ArgumentParser) -> None:
    """Acts on the command line, and ends with a message if the input is at fault."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    try:
        action(parser.parse_args())
    except (MemoryError, OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


def at_least(least: float) -> Callable[[str], float]:
    """An argument's type: finite numbers of `least`'s own type, from it up."""

    def number(text: str) -> float:
        value = type(least)(text)
        if not least <= value < math.inf:
            raise ArgumentTypeError(f"must be a finite number, {least} or more")
        return value

    return number


def plot_file(text: str) -> Path:
    """An argument's type, so that a bad name is refused before the training, not after."""
    path = Path(text)
    if path.suffix.lower() not in PLOT_FORMATS:
        raise ArgumentTypeError(f"must end in one of {', '.join(PLOT_FORMATS)}")
    if not path.parent.is_dir():
        raise ArgumentTypeError(f"there is no folder {path.parent}")
    return path


def report_losses(losses: list[float], title: str, path: Path) -> None:
    """Prints how the loss changed, and plots it."""
    from matplotlib.figure import Figure

    span = math.ceil(len(losses) / PLOT_POINTS)
    starts = range(0, len(losses), span)
    means = [statistics.fmean(losses[start : start + span]) for start in starts]
    print(f"loss: {losses[0]:.3f} at first, {statistics.fmean(losses[-span:]):.3f} at last")

    figure = Figure(layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="step", ylabel="cross-entropy, nats")
    axes.plot(losses, color="lightgray", linewidth=0.5, label="each step")
    axes.plot([start + (span - 1) / 2 for start in starts], means, label=f"mean of {span}")
    axes.legend()
    figure.savefig(path)
    print(f"plot: {path}")
