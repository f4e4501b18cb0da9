"""Draws speed-ups as an SVG bar chart, with no plotting library.

The scale is logarithmic and the bars start at 1, so a loss is as long as the same gain. The page
behind the chart may be light or dark, and an image cannot tell which: every colour has a contrast
of at least 4 to 1 against both white and near-black.
"""

import math
import statistics
from collections.abc import Iterator
from html import escape

INK, GAIN, LOSS = "#757c85", "#2b7de0", "#cf5a12"

WIDTH, ROW, TOP, BOTTOM = 760, 24, 58, 30
LEFT, RIGHT = 230, 650  # the ends of the scale
WIDEST = 64  # a bar stops at this ratio, or at its inverse


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def times(ratio: float) -> str:
    return f"{ratio:.{2 if ratio < 10 else 1}f}\N{MULTIPLICATION SIGN}"


def shapes(title: str, ratios: dict[str, float], peers: dict[str, str]) -> Iterator[str]:
    rows = sorted(ratios.items(), key=lambda row: -row[1])
    mean = statistics.geometric_mean(ratios.values())
    low = min(-1, math.floor(math.log2(max(rows[-1][1], 1 / WIDEST))))
    high = max(1, math.ceil(math.log2(min(rows[0][1], WIDEST))))
    end = TOP + ROW * len(rows)

    def place(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (min(max(math.log2(ratio), low), high) - low) / (high - low)

    yield text(8, 20, title, 'font-size="15" font-weight="bold"')
    yield text(8, 40, f"Geometric mean {times(mean)}; to the right is faster")
    yield text(WIDTH - 8, 40, "Fastest peer", 'text-anchor="end" font-weight="bold"')
    for power in range(low, high + 1):
        x, opacity = place(2.0**power), 0.25 if power else 1
        yield f'<path d="M{x:.1f} {TOP - 4}V{end + 4}" stroke="{INK}" opacity="{opacity}"/>'
        tick = f"{2**power}" if power >= 0 else f"1/{2**-power}"
        yield text(x, end + 20, tick, 'text-anchor="middle"')
    for index, (name, ratio) in enumerate(rows):
        y, colour = TOP + ROW * index, GAIN if ratio >= 1 else LOSS
        start, stop = sorted((place(1), place(ratio)))
        yield text(8, y + 16, name)
        yield text(
            LEFT - 12, y + 16, times(ratio), f'text-anchor="end" fill="{colour}" font-weight="bold"'
        )
        yield (
            f'<rect x="{start:.1f}" y="{y + 4}" width="{max(stop - start, 1):.1f}" '
            f'height="{ROW - 8}" fill="{colour}"/>'
        )
        yield text(WIDTH - 8, y + 16, peers[name], 'text-anchor="end"')


def draw(title: str, ratios: dict[str, float], peers: dict[str, str]) -> str:
    """A bar for each workload's speed-up, beside the peer that it is measured against."""
    height = TOP + ROW * len(ratios) + BOTTOM
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" role="img" width="{WIDTH}" height="{height}" '
        f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="13" fill="{INK}">'
    )
    lines = [opening, f"<title>{escape(title)}</title>", *shapes(title, ratios, peers), "</svg>"]
    return "\n".join(lines) + "\n"
