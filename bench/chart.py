"""A bar chart in SVG."""

from html import escape

WIDTH, LABELS, BARS, BAR, GAP, TOP = 720, 150, 500, 14, 14, 56
COLOURS = ["#0b6bcb", "#7db4ec", "#6b7280", "#b8bec8"]


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def box(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.1f}" height="{BAR - 2}" fill="{colour}"/>'


def bars(title: str, series: list[str], groups: dict[str, list[float | None]]) -> str:
    """Seconds, with each group on a scale of its own. None is a failure."""
    parts = [text(10, 20, title, 'font-weight="bold"')]
    for index, name in enumerate(series):
        x = LABELS + index * 140
        parts += [box(x, 30, BAR - 2, COLOURS[index]), text(x + BAR + 2, 40, name)]
    y = TOP
    for name, values in groups.items():
        longest = max(value for value in values if value)
        parts.append(text(LABELS - 10, y + BAR * len(values) / 2 + 3, name, 'text-anchor="end"'))
        for value, colour in zip(values, COLOURS, strict=False):
            width = BARS * (value or 0) / longest
            label = f"{value:.3g} s" if value else "fails"
            parts += [box(LABELS, y, width, colour), text(LABELS + width + 5, y + BAR - 4, label)]
            y += BAR
        y += GAP
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" '
            'font-family="sans-serif" font-size="12" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )
