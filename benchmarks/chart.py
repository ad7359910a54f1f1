"""Draw docs/stages.svg from the table of stages in docs/performance.md."""

import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 130, 420, 26


def main() -> None:
    table = (DOCS / "performance.md").read_text().partition("| stage | ms an audio hour |")[2]
    rows = [(name, float(ms)) for name, ms in re.findall(r"\| (.+) \| ([\d.]+) \|", table.split("\n\n")[0])]
    longest = max(ms for _, ms in rows)
    parts = ['<rect width="100%" height="100%" fill="white"/>']
    parts.append(f'<text x="{LABEL_WIDTH}" y="18" font-weight="bold">Milliseconds an audio hour</text>')
    for index, (name, ms) in enumerate(rows, 1):
        top, width = index * ROW_HEIGHT + 4, round(BAR_WIDTH * ms / longest)
        colour = "#777" if index > len(rows) - 2 else "#0b6b5d"
        parts.append(f'<text x="{LABEL_WIDTH - 8}" y="{top + 14}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width}" height="18" fill="{colour}"/>')
        parts.append(f'<text x="{LABEL_WIDTH + width + 6}" y="{top + 14}">{ms}</text>')
    size = f'width="{LABEL_WIDTH + BAR_WIDTH + 60}" height="{(len(rows) + 1) * ROW_HEIGHT + 8}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    (DOCS / "stages.svg").write_text("\n".join([head, *parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
