"""``poseprior evaluate``: score predictions against labels."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import click

from poseprior.cli import options
from poseprior.cli.console import say
from poseprior.wording import table

if TYPE_CHECKING:
    from poseprior.evaluate import Evaluation, MeanError, Score


@click.command()
@click.argument("predictions", type=options.PATH)
@click.argument("labels", type=options.PATH)
@options.path("--before", "FILE", "Earlier predictions, to compare with.")
@click.option(
    "--threshold",
    metavar="SHARE",
    default=0.05,
    help="A point within this share of the animal's size is correct.",
)
@click.option(
    "--scheme", metavar="NAME|FILE", help="Name the keypoints of a file that has no names."
)
@click.option(
    "--predicted-only", is_flag=True, help="Leave out labelled animals with no prediction."
)
@click.option("--json", "as_json", is_flag=True, help="Print the figures as JSON.")
@options.path("--plot", "FILE", "Draw PCK curves and keypoints as png, svg or pdf.")
@options.force
@options.image_size
def command(
    predictions: Path,
    labels: Path,
    before: Path | None,
    threshold: float,
    scheme: str | None,
    predicted_only: bool,
    as_json: bool,
    plot: Path | None,
    force: bool,
    image_size: tuple[int, int] | None,
) -> None:
    """Score predictions against labels: PCK overall, by band and by keypoint, and mean error."""
    from poseprior import api
    from poseprior.io.output import claimed

    with claimed(plot, [predictions, labels, before], force=force):
        result = api.evaluate(
            predictions,
            labels,
            before,
            threshold=threshold,
            scheme=scheme,
            predicted_only=predicted_only,
            image_size=image_size,
        )
        if plot:
            _plot(result, plot)
    if as_json:
        say(json.dumps(result.as_dict(), indent=2))
    else:
        _show(result)


def _plot(result: "Evaluation", target: Path) -> None:
    from poseprior.report.plots import plot_evaluation

    thresholds, curves = result.curves()
    plot_evaluation(thresholds, curves, list(result.keypoints), result.keypoint_pcks(), target)


def _show(result: "Evaluation") -> None:
    earlier = result.mean_error_before
    figures = ["Before", "After", "Gain", "95% interval"] if earlier else ["PCK"]
    header = [f"PCK@{result.threshold:g}", "Poses", "Points", *figures]
    sections = (
        {"Overall": result.overall},
        {f"Band ({low}, {high}]": score for (low, high), score in result.bands.items()},
        result.keypoints,
    )
    rows = [header]
    for section in sections:
        rows += [_row(title, score, compared=bool(earlier)) for title, score in section.items()]
        rows.append([""] * len(header))
    say(table(rows, "<" + ">" * (len(header) - 1)))
    if earlier:
        say(f"Mean error before: {_mean_error(earlier)}")
    say(f"Mean error{' after' if earlier else ''}: {_mean_error(result.mean_error)}")
    for note in result.notes:
        say(note)


def _row(title: str, score: "Score", compared: bool) -> list[str]:
    def figure(value: float | None, sign: str = "") -> str:
        return "-" if value is None else f"{value:{sign}z.1f}"

    counts = [title, f"{score.poses:,}", f"{score.points:,}"]
    if not compared:
        return [*counts, figure(score.pck)]
    interval = " to ".join(figure(end, "+") for end in score.interval or [None])
    return [*counts, figure(score.before), figure(score.pck), figure(score.gain, "+"), interval]


def _mean_error(error: "MeanError") -> str:
    mean = (
        "none" if error.percent is None else f"{error.percent:.2f}% of size, {error.pixels:.1f} px"
    )
    return f"{mean}; points not predicted: {error.missing:,}." if error.missing else f"{mean}."
