"""Signing in at a real OpenID provider, and what each role is shown."""

import pytest
from deployment import Host, free_port, openid_provider, wait_for
from playwright.sync_api import expect
from steps import button, go, press, sees

PAGES = ["Overview", "Skills", "Exposure", "Peers", "Tasks", "Activity", "Audit", "Confirmations", "Models", "Secrets"]


@pytest.fixture
def company(tmp_path):
    admin = f"127.0.0.1:{free_port()}"
    with openid_provider(REDIRECT=f"http://{admin}/") as (issuer, _):
        host = Host(tmp_path)
        (tmp_path / "home/writ.toml").write_text(
            f"console_issuer = '{issuer}'\nconsole_client_id = 'console'\nconsole_secret = 'console'\n"
            "console_admins = ['groups=ops']\nconsole_readers = ['groups=audit']"
        )
        host.run("secret set console", feed="secret-of-console")
        host.run("skill add example:echo --yes --expose")
        host.run("peer add alice --token")
        try:
            host.serve(admin)
            yield host
        finally:
            host.stop()


def sign_in(context, host, name, path=""):
    page = context.new_page()
    page.goto(f"http://{host.admin_addresses[0]}/{path}")
    button(page, "Sign in with your account").click()
    page.locator("[name=login]").fill(name)
    page.locator("[name=password]").fill("any")
    button(page, "Sign-in").click()
    button(page, "Continue").click()
    return page


def test_an_admin_comes_back_to_the_same_page_stays_signed_in_and_is_named(browser, company):
    with browser.new_context() as context:
        page = sign_in(context, company, "ops", "#/main/peers")
        expect(page.get_by_role("heading", name="Peers", exact=True)).to_be_visible()
        assert "code=" not in page.url
        company.serve(*company.stop())
        page.reload()
        page.get_by_role("switch", name="Enable alice").click()
        press(page, "Disable alice")
        wait_for(lambda: not company.run("peer show alice")["enabled"])
        go(page, "Audit")
        sees(page, "person:ops@example.com (ops)")


@pytest.mark.parametrize("way", ["issuer", "link"])
def test_a_reader_sees_every_page_and_changes_nothing(browser, company, way):
    with browser.new_context() as context:
        faults = []
        context.on("weberror", lambda error: faults.append(error.error))
        context.on("response", lambda reply: reply.status == 403 and faults.append(reply.url))
        if way == "issuer":
            page = sign_in(context, company, "audit")
        else:
            page = context.new_page()
            page.goto(company.run("console --read-only")["url"])
        sees(page, "reader")
        for name in [*PAGES, "Policy", "Host", "More", "Peers"]:
            go(page, name)
            expect(page.locator("main h1")).to_be_visible()
        press(page, "Remove alice")
        sees(page, "signed in as a reader")
        assert faults == []
    assert company.run("peer show alice")["enabled"]


def test_someone_with_no_role_is_told_so(browser, company):
    with browser.new_context() as context:
        sees(sign_in(context, company, "sales"), "you have no role here")
