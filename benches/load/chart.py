"""A bar for each server, in SVG."""

from wrk import Result

ROW = 26


def chart(results: dict[str, Result]) -> str:
    top, height = max(result.rate for result in results.values()), ROW * len(results) + 44
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 760 {height}" font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="#fff"/>',
        '<text x="12" y="22" font-weight="bold">Echo calls a second, and the 99th percentile of their latency</text>',
    ]
    for place, (name, result) in enumerate(sorted(results.items(), key=lambda item: -item[1].rate)):
        y, width, colour = 36 + ROW * place, 400 * result.rate / top, "#2457d6" if "Writ" in name else "#9aa7b6"
        lines += [
            f'<text x="190" y="{y + 14}" text-anchor="end">{name}</text>',
            f'<rect x="200" y="{y}" width="{width:.0f}" height="18" fill="{colour}"/>',
            f'<text x="{width + 208:.0f}" y="{y + 14}">{result.rate:,.0f}; {result.p99_ms:.0f} ms</text>',
        ]
    return "\n".join([*lines, "</svg>", ""])
