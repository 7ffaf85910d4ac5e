import csv
import io
import json
import math
import statistics

from wit_world.imports import kv
from writ_skill import Failure, Request, Result, ask, data, files_of, text_of


def run(request: Request) -> Result:
    rows = list(csv.DictReader(io.StringIO(table_of(request).strip(), newline="")))
    if not rows:
        return ask("Send a CSV table: a line of headings, and then its rows.")
    columns = {name: values for name in rows[0] if name and (values := numbers([row[name] for row in rows]))}
    if not columns:
        raise Failure("no column holds only numbers")

    before: dict[str, float] = json.loads(kv.get("means") or b"{}")
    means = {name: statistics.fmean(values) for name, values in columns.items()}
    kv.set("means", json.dumps(means).encode())
    described = {
        name: {
            "count": len(values),
            "min": min(values),
            "median": statistics.median(values),
            "max": max(values),
            "mean": means[name],
            "moved": means[name] - before[name] if name in before else None,
        }
        for name, values in columns.items()
    }
    return [data(described)]


def table_of(request: Request) -> str:
    """Excel saves a table as UTF-8 with a byte-order mark, or in the Windows code page."""
    contents = next((file.contents for file in files_of(request)), text_of(request).encode())
    try:
        return contents.decode("utf-8-sig")
    except UnicodeDecodeError:
        return contents.decode("cp1252", errors="replace")


def numbers(cells: list[str | None]) -> list[float]:
    """The cells that are filled in, if all of them are numbers."""
    try:
        values = [float(cell) for cell in cells if cell and cell.strip()]
    except ValueError:
        return []
    return values if all(map(math.isfinite, values)) else []
