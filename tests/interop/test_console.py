"""The console, in headless Chromium."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

NOTES = Path(__file__).parent / "../../guest-skills/dist/notes.wasm"
HOSTILE = "<img src=x onerror=alert(1)> \u202e"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page(caller, tmp_path):
    """Signed in to the server of `caller`'s home. It fails on a script's error, or on a request to anywhere else."""
    command = [os.environ["WRIT"], "--home", tmp_path / "home", "serve", "--json", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server, sync_playwright() as playwright:
        try:
            own = f"http://{json.loads(server.stdout.readline())['admin_listen']}/"
            page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
            faults = []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
            page.on("request", lambda sent: sent.url.startswith((own, "data:")) or faults.append(sent.url))
            expect.set_options(timeout=60_000)
            page.goto(own)
            expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
            page.goto(caller("console").strip())
            yield page
            assert faults == []
        finally:
            server.terminate()


def go(page, name):
    page.get_by_role("navigation").get_by_role("link", name=name).click()
    expect(page.locator("nav [aria-current]")).to_have_text(name)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_from_signing_in_to_finding_the_audit_record(page, caller):
    expect(page.get_by_text(json.loads(caller("identity --json"))["fingerprint"], exact=True)).to_be_visible()
    page.get_by_role("switch", name="May call peers").press("Space")
    expect(page.get_by_text("No call leaves for a peer.")).to_be_visible()
    expect(page.get_by_role("switch", name="May call peers")).to_be_focused()

    go(page, "Skills")
    page.get_by_label("Skill file").set_input_files(NOTES)
    expect(page.get_by_text("the tool kv")).to_be_visible()
    press(page, "Decline")
    assert caller("skill list --json") == "[]\n"
    page.get_by_label("Skill file").set_input_files(NOTES)
    press(page, "Install with nothing granted")
    expect(page.get_by_text("It cannot run")).to_be_visible()
    press(page, "Grant kv")
    expect(page.get_by_text("ready", exact=True)).to_be_visible()
    page.get_by_label("Message").fill("set door 4711")
    page.get_by_label("Message").press("Enter")
    expect(page.get_by_text("saved door")).to_be_visible()
    page.get_by_label("Exposure of notes").select_option("exposed")

    go(page, "Peers")
    page.get_by_label("Name", exact=True).fill("alice")
    press(page, "Issue token")
    token, url = page.get_by_role("dialog").locator("code").first.inner_text(), page.locator("dialog code").last
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "set a b"}]}
    headers = {"Authorization": f"Bearer {token}"}
    assert page.request.post(f"{url.inner_text()}/rest/message:send", data={"message": message}, headers=headers).ok
    press(page, "Done")

    go(page, "Overview")
    page.get_by_label("Viewer").select_option("alice")
    expect(page.get_by_role("cell", name="notes", exact=True)).to_be_visible()
    expect(page.get_by_role("figure").first).to_contain_text("Calls2")
    go(page, "Exposure")
    expect(page.get_by_text("writ peer set alice --scope 'notes'")).to_be_visible()
    go(page, "Audit")
    expect(page.get_by_text("The trail verifies")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="peer.add")).to_contain_text("console:uid:")
    page.get_by_label("Any category").select_option("sandbox.tool")
    page.get_by_label("Peer").fill("alice")
    press(page, "Filter")
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_role("link", name="Task", exact=True).click()
    expect(page.get_by_role("heading", name="Turn 1")).to_be_visible()
    expect(page.get_by_role("row").filter(has_text="kv.set")).to_contain_text("private")
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_a_peer_is_pinned_only_by_the_right_fingerprint_and_hostile_text_stays_text(page, caller, writ, tmp_path):
    declaration = f"---\nname: notes\ndescription: {json.dumps(HOSTILE)}\nrequired_tools: [kv, http]\n---\n"
    (tmp_path / "SKILL.md").write_text(declaration)
    caller(f"pack {NOTES} {tmp_path}/SKILL.md -o {tmp_path}/evil.wasm")
    caller("skill add example:notes --yes")
    shown = HOSTILE.replace("\u202e", "\\u{202e}")
    go(page, "Skills")
    page.get_by_label("Skill file").set_input_files(tmp_path / "evil.wasm")
    expect(page.get_by_role("row").filter(has_text="wider")).to_have_text("widerthe tool http")
    expect(page.get_by_text(shown)).to_be_visible()

    evil = ["agent", "add", "evil", "--description", HOSTILE]
    subprocess.run([writ.env["WRIT"], *evil], env=writ.env, check=True)
    fingerprint = writ.run("agent enable evil")[0]["fingerprint"]
    go(page, "Peers")
    page.get_by_label("Card URL").fill(f"{writ.root}/a2a/evil")
    page.get_by_label("Allow a private network").check()
    press(page, "Look up")
    expect(page.get_by_text(shown)).to_be_visible()
    page.get_by_label("Fingerprint from its operator").fill("0" * 32)
    press(page, "Compare and add")
    expect(page.get_by_text("fingerprint mismatch")).to_be_visible()
    page.get_by_label("Fingerprint from its operator").fill(fingerprint)
    press(page, "Compare and add")
    expect(page.get_by_role("switch", name="Enable evil")).not_to_be_checked()
    assert page.locator("main img").count() == 0


def test_an_address_that_names_a_removed_agent_shows_no_other_agents_page(page, caller):
    caller("skill add example:notes --yes")
    page.goto(page.url.split("#")[0] + "#/gone/skills/notes")
    expect(page.get_by_role("heading", name="No such agent")).to_be_visible()
    expect(page.get_by_role("button", name="Remove")).to_have_count(0)
    page.get_by_role("link", name="Go to the default agent").click()
    expect(page.locator("nav [aria-current]")).to_have_text("Overview")


def test_a_change_that_blocks_a_skill_is_asked_about_and_a_task_shows_what_it_printed(page, caller, tmp_path):
    (tmp_path / "SKILL.md").write_text(
        "---\nname: probe\ndescription: A test.\nrequired_tools: [kv, progress, http]\n"
        "writ: {rules: {http: ['GET https://a.test/']}}\n---\nIts notes."
    )
    caller(f"pack {Path(__file__).parent}/../fixtures/probe.wasm {tmp_path}/SKILL.md -o {tmp_path}/probe.wasm")
    caller(f"skill add {tmp_path}/probe.wasm --yes")
    go(page, "Skills")
    page.get_by_role("link", name="probe").click()
    page.get_by_text("Its Markdown").click()
    expect(page.get_by_text("Its notes.")).to_be_visible()
    page.get_by_label("Message").fill("log <b>printed</b>")
    page.get_by_label("Message").press("Enter")
    page.get_by_role("link", name="Timeline").click()
    expect(page.get_by_text("<b>printed</b>", exact=True)).to_be_visible()

    page.go_back()
    page.get_by_label("Tool", exact=True).select_option("http")
    page.get_by_label("Rule", exact=True).fill("GET https://b.test/")
    page.get_by_label("Secret's name").fill("missing")
    page.once("dialog", lambda dialog: dialog.dismiss())
    press(page, "Add rule")
    expect(page.get_by_text("Nothing was changed.")).to_be_visible()
    assert not json.loads(caller("skill show probe --json"))["blocked"]
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Add rule")
    expect(page.get_by_text("It cannot run: the secret missing is missing")).to_be_visible()
