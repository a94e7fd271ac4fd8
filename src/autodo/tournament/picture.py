"""The map of winners: who is best under each pair of bounds on offline and online time."""

import io
import math
import textwrap
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

from autodo.errors import InputError
from autodo.storage import write_whole
from autodo.tournament.tables import duration

_FORMATS = ("png", "svg", "pdf")
_RUNG, _FACTOR = 1e-5, 5


def bounds_for(times: Sequence[float]) -> list[float]:
    """Rungs of the ladder through 0.01 ms, from the first that admits an agent to the first that admits all."""
    rungs = [math.ceil(math.log(time / _RUNG, _FACTOR)) for time in times if time > 0] or [0]
    return [_RUNG * _FACTOR**rung for rung in range(min(rungs), max(rungs) + 1)]


def draw_map(
    path: Path,
    winners: Callable[[float, float], tuple[str, ...]],
    offline_times: Sequence[float],
    online_times: Sequence[float],
    caption: str,
) -> None:
    from matplotlib import colormaps
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch, Rectangle

    if (kind := path.suffix.lower().removeprefix(".")) not in _FORMATS:
        raise InputError(f"{path} must end in .png, .svg or .pdf.")
    offline, online = bounds_for(offline_times), bounds_for(online_times)
    cells = {(x, y): winners(before, during) for x, before in enumerate(offline) for y, during in enumerate(online)}
    groups = list(dict.fromkeys(names for names in cells.values() if names))
    colours = [colormaps["Set3"](at % 12) for at in range(len(groups))]
    figure = Figure(figsize=(10, max(5.0, 1.5 + 0.4 * len(groups))), layout="constrained")
    axes = figure.subplots()
    for (x, y), names in cells.items():
        if names:
            at = groups.index(names)
            axes.add_patch(Rectangle((x - 0.5, y - 0.5), 1, 1, facecolor=colours[at], edgecolor="white"))
            axes.text(x, y, str(at + 1), ha="center", va="center")
    axes.set(xlim=(-0.5, len(offline) - 0.5), ylim=(-0.5, len(online) - 0.5))
    axes.set(xlabel="Bound on offline time", ylabel="Bound on time a decision")
    axes.set_xticks(range(len(offline)), [duration(bound) for bound in offline], rotation=45)
    axes.set_yticks(range(len(online)), [duration(bound) for bound in online])
    labels = [textwrap.fill(f"{at}: {', '.join(names)}", 44, max_lines=3) for at, names in enumerate(groups, 1)]
    patches = [Patch(facecolor=colour) for colour in colours]
    legend = axes.legend(patches, labels, loc="upper left", bbox_to_anchor=(1.01, 1), title="Winners, the leader first")
    for text in (*legend.get_texts(), figure.suptitle(textwrap.fill(caption, 120, max_lines=4), fontsize=10)):
        text.set_parse_math(False)
    content = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        # A name may have letters that the font lacks.
        figure.savefig(content, format=kind, dpi=130)
    write_whole(path, content.getvalue())
