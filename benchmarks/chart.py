"""Draw docs/stages.svg from the table in docs/performance.md."""

from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 130, 420, 26


def table(header: str) -> list[list[str]]:
    lines = (DOCS / "performance.md").read_text().partition(header)[2].split("\n\n")[0].splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in lines[2:]]


def save(name: str, width: int, height: int, parts: list[str]) -> None:
    size = f'width="{width}" height="{height}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    background = '<rect width="100%" height="100%" fill="white"/>'
    (DOCS / name).write_text("\n".join([head, background, *parts, "</svg>\n"]))


def draw_stages() -> None:
    rows = [(name, float(ms)) for name, ms in table("| stage | ms an audio hour |")]
    longest = max(ms for _, ms in rows)
    parts = [f'<text x="{LABEL_WIDTH}" y="18" font-weight="bold">Milliseconds an audio hour</text>']
    for index, (name, ms) in enumerate(rows, 1):
        top, width = index * ROW_HEIGHT + 4, round(BAR_WIDTH * ms / longest)
        colour = "#777" if index > len(rows) - 2 else "#0b6b5d"
        parts.append(f'<text x="{LABEL_WIDTH - 8}" y="{top + 14}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width}" height="18" fill="{colour}"/>')
        parts.append(f'<text x="{LABEL_WIDTH + width + 6}" y="{top + 14}">{ms}</text>')
    save("stages.svg", LABEL_WIDTH + BAR_WIDTH + 60, (len(rows) + 1) * ROW_HEIGHT + 8, parts)


if __name__ == "__main__":
    draw_stages()
