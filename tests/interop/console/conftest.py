"""The console in headless Chromium. Each test runs against both kinds of deployment."""

import contextlib
import shutil

import pytest
from deployment import Host, postgres, tls_proxy
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def new_database():
    with postgres() as create:
        yield create


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@pytest.fixture(params=["one server", "two servers on PostgreSQL behind TLS"])
def host(request, tmp_path):
    with contextlib.ExitStack() as stack:
        if request.param == "one server":
            host = Host(tmp_path)
        else:
            database = request.getfixturevalue("new_database")()
            host = Host(
                tmp_path, WRIT_STORE=database, WRIT_PUBLIC_URL="https://agents.test", WRIT_BEHIND_TLS_PROXY="true"
            )
            host.env["WRIT_ADMIN_URL"] = stack.enter_context(tls_proxy(host.admin_addresses))
            (tmp_path / "home/writ.toml").write_text("[limits]\nlease = '5s'")
        stack.callback(host.stop)
        for _ in range(1 if request.param == "one server" else 2):
            host.serve()
        yield host


@pytest.fixture
def page(browser, host):
    """Signed in. It fails on a script's error, or on a request to anywhere else."""
    link = host.run("console")["url"]
    own, faults = link.split("#")[0], []
    with browser.new_context(ignore_https_errors=True) as context:
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        context.on("request", lambda sent: sent.url.startswith((own, "blob:")) or faults.append(sent.url))
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(link)
        expect(page.get_by_role("heading", name="main", exact=True)).to_be_visible()
        yield page
    assert faults == []
