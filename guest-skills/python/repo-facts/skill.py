import os
import re
from datetime import datetime
from pathlib import Path

import requests
from writ_skill import Failure, Request, Result, text_of

API = os.environ.get("GITHUB_API", "https://api.github.com")
ANSWER = Path(__file__).with_name("answer.txt").read_text().strip()


def run(request: Request) -> Result:
    name = text_of(request).strip()
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        raise Failure("send a repository as OWNER/NAME")
    response = requests.get(f"{API}/repos/{name}", timeout=10)
    if not response.ok:
        raise Failure(f"GitHub answered {response.status_code} for {name}")
    facts = response.json()
    return ANSWER.format(**facts, pushed=datetime.strptime(facts["pushed_at"], "%Y-%m-%dT%H:%M:%S%z"))
