"""Ordinary Python in a skill: its libraries, its standard library, its files, and the author's loop."""

import json
import os
import re
import shutil
import ssl
import subprocess
import threading
import venv
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import trustme

pytestmark = pytest.mark.anyio
GUESTS = Path(__file__).parent / "../../guest-skills"

EVALUATOR = """
import asyncio, csv, datetime, json, os, pathlib, shutil, socket, tempfile, urllib.request
import httpx, requests
from writ_skill import files_of, text_of

SITE = os.environ.get("SITE")

async def both(url):
    async with httpx.AsyncClient() as client:
        return [response.text for response in await asyncio.gather(client.get(url), client.post(url, content="b"))]

def first_line(url):
    with httpx.stream("GET", url) as response:
        return next(response.iter_lines())

def outcome(expression, request):
    try:
        return eval(expression)
    except Exception as error:
        return type(error).__name__

def run(request):
    return json.dumps([outcome(expression, request) for expression in json.loads(text_of(request))])
"""


@pytest.fixture
def check(author, site, tmp_path):
    """Evaluates each key of a table in a skill, and compares the results. Returns all that `writ run` printed."""
    author("new plain --lang python --tools http,fs-read,fs-write")
    (tmp_path / "plain/skill.py").write_text(EVALUATOR)
    (tmp_path / "plain/requirements.txt").write_bytes(b"\xef\xbb\xbf# for the web\r\nrequests>=2  # any\r\nhttpx\r\n")
    (tmp_path / "plain/own.txt").write_text("mine")
    for name in ["docs", "out"]:
        (tmp_path / name).mkdir()
    grants = f"--grant fs-read=docs=docs --grant fs-write=out=out --grant 'http=* {site}/open/**' --allow-private"

    def check(table, more="", **variables):
        expressions = json.dumps(list(table)).replace("'", "'\\''")
        said = author(f"run plain '{expressions}' --set SITE={site} {grants} {more}", **variables)
        assert dict(zip(table, json.loads(said.splitlines()[0]), strict=True)) == table
        return said

    return check


def test_requests_httpx_and_urllib_work_unchanged_and_a_denial_is_each_ones_usual_error(check, site):
    said = check(
        {
            "requests.get(SITE + '/open/moved').text": "GET ",
            "len(requests.post(SITE + '/open/echo', data='x' * 100_000).text)": 100_005,
            "requests.get(SITE + '/open/echo', data=iter([b'a', b'b'])).text": "GET ab",
            "urllib.request.urlopen(SITE + '/open/echo?q=<\"a\">').status": 200,
            "next(requests.get(SITE + '/open/stream', stream=True).iter_lines()).decode()": "GET ",
            "sum(requests.get(SITE + '/open/echo').ok for _ in range(300))": 300,
            "requests.get(SITE + '/open/silent', timeout=0.1)": "ReadTimeout",
            "requests.get(SITE + '/open/away')": "ConnectionError",
            "httpx.post(SITE + '/open/echo', content='a').text": "POST a",
            "first_line(SITE + '/open/stream')": "GET ",
            "asyncio.run(both(SITE + '/open/echo'))": ["GET ", "POST b"],
            "httpx.get(SITE + '/closed')": "ConnectError",
            "urllib.request.urlopen(SITE + '/open/echo', b'a').read().decode()": "POST a",
            "urllib.request.urlopen(SITE + '/closed')": "URLError",
            f"socket.socket().connect(('127.0.0.1', {site.rsplit(':', 1)[1]}))": "PermissionError",
        }
    )
    assert f"writ grant plain http 'GET {site}/closed'" in said


def test_https_works_in_each_library_and_a_skill_cannot_turn_off_the_hosts_check(check, tmp_path):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(204)
            self.end_headers()

    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"https://127.0.0.1:{server.server_port}/"
        calls = ["requests.get(%r).status_code", "httpx.get(%r).status_code", "urllib.request.urlopen(%r).status"]
        grant = f"--grant 'http=GET {url}'"
        check({call % url: 204 for call in calls}, grant, WRIT_TLS_CA=str(tmp_path / "ca.pem"))
        check({f"requests.get({url!r}, verify=False)": "ConnectionError"}, grant)
        server.shutdown()


def test_files_variables_and_the_whole_standard_library_are_there_and_nothing_of_the_hosts(check, site, tmp_path):
    (tmp_path / "docs/excel.csv").write_bytes("\ufeffday,café\r\n".encode())
    said = check(
        {
            "next(csv.reader(open('/docs/excel.csv', encoding='utf-8-sig')))": ["day", "café"],
            "[str(path) for path in pathlib.Path('/docs').rglob('*.csv')]": ["/docs/excel.csv"],
            "[b'\\x80'.decode('cp1252'), b'\\x82\\xa0'.decode('shift_jis')]": ["€", "あ"],
            "datetime.datetime.strptime('2 May 2026', '%d %B %Y').isoformat()": "2026-05-02T00:00:00",
            "__import__('difflib').get_close_matches('appel', ['apple'])": ["apple"],
            "__import__('sqlite3').connect('/tmp/db').execute('select 1').fetchone()": [1],
            "list(__import__('concurrent.futures').futures.ThreadPoolExecutor().map(abs, [-1]))": [1],
            "'BEGIN CERTIFICATE' in __import__('certifi').contents()": True,
            "[open('own.txt').read(), pathlib.Path(__file__).with_name('own.txt').read_text()]": ["mine", "mine"],
            "open('own.txt', 'w')": "OSError",
            "files_of(request)[0].contents.decode()": "mine",
            "shutil.move(shutil.copy2('own.txt', tempfile.mkdtemp()), '/out/moved')": "/out/moved",
            "open('/docs/new', 'w')": "PermissionError",
            f"open({str(tmp_path / 'docs/excel.csv')!r})": "FileNotFoundError",
            "os.listdir('/')": ["docs", "out", "python", "skill", "tmp"],
            "dict(os.environ)": {"SITE": site},
        },
        "--file plain/own.txt",
    )
    assert "writ grant plain fs-write docs=FOLDER" in said
    assert (tmp_path / "out/moved").read_text() == "mine"


def test_no_file_is_lost_by_copying_it_onto_itself_or_by_leaving_it_open(check, tmp_path):
    (tmp_path / "docs/kept").write_text("kept")
    check(
        {
            "shutil.copy('/docs/kept', '/all/kept')": "SameFileError",
            "globals().setdefault('log', open('/out/log', 'w')).write('global')": 6,
            "vars(json).setdefault('log', open('/out/other', 'w')).write('elsewhere')": 9,
            "globals().setdefault('zip', __import__('zipfile').ZipFile('/out/a.zip', 'w')).writestr('a', 'b')": None,
            "bool(__import__('atexit').register(pathlib.Path('/out/last').write_text, 'at exit'))": True,
        },
        "--grant fs-write=all=docs",
    )
    written = [(tmp_path / path).read_text() for path in ["docs/kept", "out/log", "out/other", "out/last"]]
    assert written == ["kept", "global", "elsewhere", "at exit"]
    assert zipfile.ZipFile(tmp_path / "out/a.zip").read("a") == b"b"


def test_a_changed_line_builds_and_compiles_nothing_and_its_traceback_shows_the_line(author, tmp_path, monkeypatch):
    # Other tests add to the shared cache meanwhile.
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))

    def kept():
        cache = Path(os.environ["XDG_CACHE_HOME"], "writ")
        files = [*(cache / "interpreters").iterdir(), *(cache / "cache").iterdir()]
        return {path: path.stat().st_mtime_ns for path in files if not path.is_symlink()}

    author("new loop --lang python --tools kv")
    assert "You said: hi" in author("run loop hi --grant kv")
    before, source = kept(), tmp_path / "loop/skill.py"
    source.write_bytes(
        b"\xef\xbb\xbfimport fractions\r\n\r\ndef run(request):\r\n    return fractions.Fraction(1, 0)\r\n"
    )
    said = author("run loop hi --grant kv", code=1)
    assert re.search(r'/skill/skill.py", line 4.*Fraction\(1, 0\).*ZeroDivisionError', said, re.DOTALL)
    assert kept() == before

    for mistake, cause in [("def run(:", "SyntaxError"), ("import nowhere_to_be_had", "imports nowhere_to_be_had")]:
        source.write_text(mistake)
        assert cause in author("build loop", code=1)


def test_a_package_in_the_authors_environment_is_packed_with_its_data_and_its_dependencies(author, tmp_path):
    author("new local --lang python")
    venv.create(tmp_path / "local/.venv")
    (site_packages,) = (tmp_path / "local/.venv/lib").glob("*/site-packages")
    for name, requires in [("outer", "inner"), ("inner", "absent"), ("unused", "outer")]:
        info = f"{name}-1.0.dist-info"
        files = {f"{name}/__init__.py": "", f"{name}/data.txt": name, f"{info}/METADATA": f"Requires-Dist: {requires}"}
        for path, text in {**files, f"{info}/RECORD": "".join(f"{path},,\n" for path in files)}.items():
            (site_packages / path).parent.mkdir(exist_ok=True)
            (site_packages / path).write_text(text)
    (tmp_path / "local/skill.py").write_text("import outer\n")
    author("build local")
    assert json.loads(author("inspect local/local.wasm --json"))["packages"] == ["inner-1.0", "outer-1.0"]
    assert b"python/packages/inner/data.txt" in (tmp_path / "local/local.wasm").read_bytes()


async def test_the_example_that_uses_requests_type_checks_and_waits_for_its_secret(writ, install, mock, tmp_path):
    folder = shutil.copytree(GUESTS / "python/repo-facts", tmp_path / "repo-facts")
    send = install(folder)
    assert "--secret github" in writ.run("skill show repo-facts")["needs"][0]
    facts = {"full_name": "a/b", "stargazers_count": 3, "pushed_at": "2026-05-02T10:00:00Z"}
    api = mock(lambda *_: ("application/json", json.dumps(facts)))
    writ.run(f"grant repo-facts http 'GET {api}/repos/*/*' --allow-private")
    writ.run("revoke repo-facts http 'GET https://api.github.com/repos/*/*'")
    writ.run(f"skill set repo-facts GITHUB_API={api}")
    assert (await send("a/b")).artifacts[0].parts[0].text == "a/b has 3 stars, and last changed on 02 May 2026."
    helpers = [GUESTS / "helpers/python" / name for name in ["writ_entry.py", "check_syntax.py", "wheels_only_pip.py"]]
    type_check(folder, ["skill.py", *helpers])


def type_check(folder, files):
    env = {**os.environ, "MYPYPATH": f"{GUESTS / 'helpers/python'}:.writ/types"}
    runtime = (GUESTS / "helpers/python/writ_runtime").glob("*.py")
    command = ["mypy", "--strict", "--follow-imports=silent", "--python-version=3.14", *files, *runtime]
    subprocess.run(command, cwd=folder, env=env, check=True)
