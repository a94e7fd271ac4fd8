"""Rows of text as Markdown and LaTeX. Names come from users, so nothing in a cell may act as markup."""

import math
import re

from autodo.evaluation.estimates import Estimate

_IN_LATEX = {
    **{mark: "\\" + mark for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$", "µ": r"$\mu$"},
}


def with_margin(score: Estimate) -> str:
    """Shown to the margin's second digit."""
    margin = score.high - score.mean
    if not margin > 1e-12 * abs(score.mean):
        return f"{score.mean:.5g} ± 0"
    digits = max(0, 1 - math.floor(math.log10(margin)))
    return f"{score.mean:.{digits}f} ± {margin:.{digits}f}"


def duration(seconds: float) -> str:
    size, unit = next((it for it in ((1, "s"), (1e-3, "ms"), (1e-6, "µs")) if seconds >= it[0]), (1e-9, "ns"))
    return f"{float(f'{seconds / size:.3g}'):g} {unit}" if seconds else "0"


def markdown(cells: list[list[str]], caption: str) -> str:
    def text(cell: str) -> str:
        return re.sub(r"([\\`*_\[\]<>|~&$#!@]|:(?=//)|(?<=www)\.)", r"\\\1", " ".join(cell.split()))

    header, *rows = (f"| {' | '.join(map(text, row))} |" for row in cells)
    return "\n".join([text(caption), "", header, "|---" * len(cells[0]) + "|", *rows, ""])


def latex(cells: list[list[str]], caption: str) -> str:
    def text(cell: str) -> str:
        return "".join(_IN_LATEX.get(mark, mark) for mark in " ".join(cell.split()))

    header, *rows = (" & ".join(map(text, row)) + r" \\" for row in cells)
    columns = "l" + "r" * (len(cells[0]) - 2) + "p{5cm}"
    body = [rf"\begin{{tabular}}{{{columns}}}", header, r"\hline", *rows, r"\end{tabular}"]
    return "\n".join([r"\begin{table}", r"\centering", *body, rf"\caption{{{text(caption)}}}", r"\end{table}", ""])
