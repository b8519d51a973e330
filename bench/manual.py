"""Puts figures into the manual."""

from pathlib import Path

from common import Failure, Figures


def rewrite(page: Path, figures: Figures) -> None:
    """Each goes between `<!-- name -->` and `<!-- end -->`. A chart is a file beside the page."""
    text = page.read_text()
    for name, figure in figures.items():
        if name.endswith(".svg"):
            page.with_name(name).write_text(figure)
            continue
        before, start, rest = text.partition(f"<!-- {name} -->\n")
        _, end, after = rest.partition("<!-- end -->")
        if not end:
            raise Failure(f"{page} has no place for the figures of '{name}'")
        text = f"{before}{start}{figure}\n{end}{after}"
    page.write_text(text)
