"""Draw docs/stages.svg and docs/streams.svg from the tables in docs/performance.md."""

import math
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT = 130, 420, 26
LEFT, TOP, PLOT_WIDTH, PLOT_HEIGHT = 50, 36, 560, 240
MILLISECOND_MARKS, STREAM_MARKS = (3, 10, 30, 100, 200), range(0, 10_001, 2000)
COLOURS = "#0b6b5d", "#c2571a", "#3b55b5"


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
        colour = "#777" if index > len(rows) - 2 else COLOURS[0]
        parts.append(f'<text x="{LABEL_WIDTH - 8}" y="{top + 14}" text-anchor="end">{name}</text>')
        parts.append(f'<rect x="{LABEL_WIDTH}" y="{top}" width="{width}" height="18" fill="{colour}"/>')
        parts.append(f'<text x="{LABEL_WIDTH + width + 6}" y="{top + 14}">{ms}</text>')
    save("stages.svg", LABEL_WIDTH + BAR_WIDTH + 60, (len(rows) + 1) * ROW_HEIGHT + 8, parts)


def x_of(streams: int) -> int:
    return LEFT + round(PLOT_WIDTH * streams / STREAM_MARKS[-1])


def y_of(ms: float) -> int:
    least, most = MILLISECOND_MARKS[0], MILLISECOND_MARKS[-1]
    return TOP + round(PLOT_HEIGHT * math.log(most / ms, most / least))


def draw_streams() -> None:
    series: dict[str, list[tuple[int, int, int]]] = {}
    for name, streams, _, median, p99, _ in table("| chunks | streams |"):
        if name:
            points = series[name] = []
        points.append((x_of(int(streams.replace(",", ""))), y_of(float(median)), y_of(float(p99))))

    right, bottom = LEFT + PLOT_WIDTH, TOP + PLOT_HEIGHT
    title = "Milliseconds from chunk to text: median, and p99 dashed"
    parts = [f'<text x="{LEFT}" y="18" font-weight="bold">{title}</text>']
    for ms in MILLISECOND_MARKS:
        parts.append(f'<path d="M{LEFT} {y_of(ms)}H{right}" stroke="#ddd"/>')
        parts.append(f'<text x="{LEFT - 8}" y="{y_of(ms) + 4}" text-anchor="end">{ms}</text>')
    for streams in STREAM_MARKS:
        parts.append(f'<text x="{x_of(streams)}" y="{bottom + 18}" text-anchor="middle">{streams:,}</text>')
    parts.append(f'<text x="{(LEFT + right) // 2}" y="{bottom + 38}" text-anchor="middle">streams</text>')
    for index, ((name, points), colour) in enumerate(zip(series.items(), COLOURS, strict=True)):
        pen = f'fill="none" stroke="{colour}" stroke-width="2"'
        medians, tails = (" ".join(f"{p[0]},{p[column]}" for p in points) for column in (1, 2))
        parts.append(f'<polyline points="{medians}" {pen}/>')
        parts.append(f'<polyline points="{tails}" {pen} stroke-dasharray="4"/>')
        parts += [f'<circle cx="{x}" cy="{y}" r="3" fill="{colour}"/>' for x, y, _ in points]
        place = f'x="{right}" y="{bottom - 48 + 18 * index}"'
        parts.append(f'<text {place} text-anchor="end" fill="{colour}">{name}</text>')
    save("streams.svg", right + 30, bottom + 48, parts)


if __name__ == "__main__":
    draw_stages()
    draw_streams()
