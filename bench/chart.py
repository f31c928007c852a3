"""Draws the README's chart: how many times faster than XGBoost, case by case."""

from html import escape

from results import Case

WIDTH, LEFT, RIGHT, TOP, LINE = 720, 250, 60, 48, 24


def draw(cases: list[Case], hardware: str) -> str:
    bars = [(f"{case.name}, {case.workload}", case.speed_up) for case in cases if case.speed_up]
    unit = (WIDTH - LEFT - RIGHT) / max([1.0, *(ratio for _, ratio in bars)])
    bottom = TOP + LINE * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 28}" '
        'font-family="sans-serif" font-size="13" fill="#222">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="26" font-size="15" font-weight="bold">'
        f"Speed against XGBoost ({escape(hardware)})</text>",
    ]
    for line, (label, ratio) in enumerate(bars):
        y, length = TOP + line * LINE, ratio * unit
        parts += [
            f'<text x="{LEFT - 8}" y="{y + 14}" text-anchor="end">{escape(label)}</text>',
            f'<rect x="{LEFT}" y="{y}" width="{length:.0f}" height="{LINE - 6}" fill="#3b7dc4"/>',
            f'<text x="{LEFT + max(length, unit) + 6:.0f}" y="{y + 14}">{ratio:.2f}x</text>',
        ]
    parts += [
        f'<path d="M{LEFT + unit:.0f} {TOP - 6}V{bottom + 2}" stroke="#222" stroke-dasharray="3"/>',
        f'<text x="{LEFT + unit:.0f}" y="{bottom + 18}" text-anchor="middle">XGBoost</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
