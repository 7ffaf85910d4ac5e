"""Run by `writ build` on the author's machine: fails if a file is not valid Python. It parses them, and runs none."""

import ast
import re
import sys
import traceback

# The sandbox has Python 3.14. An older one must not refuse a line that may hold what has been added since.
NEWER = re.compile(r"""\b[rR]?[fFtT][rR]?["']|^\s*(type|match|case)\s|(def|class)\s+\w+\[|^\s*except\b.*[,*]""")

for path in sys.argv[1:]:
    try:
        with open(path, "rb") as file:
            ast.parse(file.read(), path)
    except SyntaxError as error:
        if sys.version_info >= (3, 14) or not ("f-string" in error.msg or NEWER.search(error.text or "")):
            sys.exit("".join(traceback.format_exception_only(type(error), error)).rstrip())
