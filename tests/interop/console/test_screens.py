"""Each screen, used for what it is there for."""

import json
import os
import subprocess
import sys
import tarfile

import httpx
import pytest
from deployment import REACH, ROOT, Host, wait_for
from playwright.sync_api import expect
from steps import button, confirm, fill, go, press, row, sees, visit

NOTES = ROOT / "guest-skills/dist/notes.wasm"
HOSTILE = "<img src=x onerror=alert(1)> \u202e"
SHOWN = HOSTILE.replace("\u202e", "\\u{202e}")


def test_from_an_upload_to_finding_a_peers_call_in_the_trail(page, host):
    sees(page, host.run("identity")["fingerprint"])
    go(page, "Skills")
    page.get_by_label("Skill file").set_input_files(NOTES)
    sees(page, "the tool kv")
    press(page, "Decline notes")
    assert host.run("skill list") == []
    page.get_by_label("Skill file").set_input_files(NOTES)
    press(page, "Install with nothing granted to notes")
    sees(page, "It cannot run")
    press(page, "Grant kv")
    expect(page.get_by_role("heading", level=1)).to_contain_text("ready")
    page.get_by_label("Exposure of notes", exact=True).select_option("exposed")
    press(page, "Apply the exposure of notes")

    go(page, "Peers")
    fill(page.get_by_role("region", name="Issue a token"), {"Name": "alice"})
    press(page, "Issue the token")
    token = page.get_by_role("dialog").locator("code").first.inner_text()
    press(page, "Done")
    host.send(token, "set a b", "notes")

    go(page, "Overview")
    page.get_by_label("As seen by").select_option("alice")
    expect(page.get_by_role("cell", name="notes", exact=True)).to_be_visible()
    host.run("peer disable alice")
    sees(page, "HTTP 401")
    go(page, "Activity")
    expect(row(page, "notes")).to_contain_text("1 completed")
    expect(row(page, "kv")).to_contain_text("private")
    go(page, "Audit")
    sees(page, "The trail verifies")
    expect(row(page, "peer.add")).to_contain_text("console:uid:")
    page.get_by_label("Category").select_option("sandbox.tool")
    fill(page, {"Peer": "alice"})
    press(page, "Filter")
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_role("link", name="Task", exact=True).click()
    expect(row(page, "kv.set")).to_contain_text("private")
    press(page, "Sign out")
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
    assert "alice" not in page.content()


def test_a_new_token_comes_with_what_the_command_line_prints(page, host):
    host.add_probe()
    go(page, "Peers")
    form, dialog = page.get_by_role("region", name="Issue a token"), page.get_by_role("dialog")
    for name, scope, warning in [
        ("a", "prob", "The scope names prob"),
        ("b", "", "its scope is empty"),
        ("c", "*", "main is disabled"),
    ]:
        host.run("agent disable" if name == "c" else "agent enable")
        fill(form, {"Name": name, "Scope": scope})
        press(page, "Issue the token")
        expect(dialog).to_contain_text(warning)
        token, _, card, curl = dialog.locator(".copy code").all_inner_texts()
        skills = dialog.get_by_role("definition").nth(3).inner_text()
        press(page, "Done")
    assert (card, skills, token in curl, '"skillId":"probe"' in curl) == (
        host.run("identity")["card_url"],
        "probe",
        True,
        True,
    )


def test_a_skill_is_rolled_back_blocked_limited_and_set(page, host):
    host.add_probe("version: 1.0.0")
    old = host.run("skill show probe")["digest"][:12]
    host.add_probe("version: 2.0.0")
    visit(page, "main/skills/probe")
    press(page, f"Compare with 1.0.0 ({old})")
    expect(page.get_by_role("dialog")).to_contain_text("another file")
    press(page, "Close")
    press(page, f"Roll back to 1.0.0 ({old})")
    confirm(page, "Roll back")
    expect(page.get_by_role("heading", level=1)).to_contain_text("1.0.0")
    fill(page, {"Memory": "32MiB"})
    page.get_by_role("textbox", name="Settings").fill("A=b=c\nD=e")
    press(page, "Save the limits of probe")
    press(page, "Save the settings of probe")
    skill = host.run("skill show probe")
    assert (skill["limits"]["memory_bytes"], skill["settings"]) == (32 << 20, {"A": "b=c", "D": "e"})
    press(page, f"Block 1.0.0 ({old})")
    confirm(page, "Block the file")
    expect(page.get_by_role("heading", level=1)).to_contain_text("blocked")
    expect(page.locator("main .good")).to_have_count(0)


def test_a_model_is_added_with_its_secret_and_the_warnings_are_shown(page, host):
    go(page, "Models")
    fill(page, {"Name": "small", "URL": "https://model.test", "Secret": "key"})
    press(page, "Save the model")
    sees(page, "blocked until you run writ secret set key")
    expect(row(page, "small")).to_contain_text("missing")
    go(page, "Secrets")
    fill(page, {"Name": "key", "Value": "the-value"})
    press(page, "Store the secret")
    expect(row(page, "key")).to_contain_text("model small")
    expect(page.get_by_label("Value")).to_have_value("")

    host.run("skill add example:summarise --yes")
    host.run("grant summarise http GET https://a.test/")
    press(page, "Remove the secret key")
    confirm(page, "Remove key")
    expect(page.get_by_role("dialog")).to_contain_text("blocks the skill main/summarise")
    confirm(page, "Leave it as it is")
    sees(page, "Nothing was changed.")
    assert len(host.run("secret list")) == 1


@pytest.fixture
def foreign_agent():
    """The URL of an agent on the official Python SDK."""
    command, env = [sys.executable, "v1.py", "JSONRPC"], {**os.environ, "TOKEN": "a-token-for-the-sdk"}
    with subprocess.Popen(
        command, cwd=ROOT / "tests/interop/servers", env=env, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def test_an_agent_that_is_not_writ_is_added_by_its_url_called_and_removed_with_its_secret(page, host, foreign_agent):
    go(page, "Peers")
    fill(page, {"Card URL": foreign_agent})
    page.get_by_role("checkbox", name="Allow a private network").check()
    press(page, "Look up the card")
    fill(page, {"Endpoint's name": "sdk", "Token (never shown again)": "a-token-for-the-sdk"})
    press(page, "Add the endpoint")
    page.get_by_role("switch", name="Enable sdk").click()
    wait_for(lambda: host.run("peer show sdk")["enabled"])
    page.get_by_role("link", name="sdk", exact=True).click()
    for text, answer in [("ask", "what?"), ("again", "you said again")]:
        page.get_by_role("textbox", name="Message").fill(text)
        press(page, "Send to sdk")
        expect(page.get_by_role("region", name="Call it")).to_contain_text(answer)
    assert len({entry["task"] for entry in host.run("history")}) == 1
    assert [secret["used_by"] for secret in host.run("secret list")] == [["peer main/sdk"]]
    press(page, "Remove sdk")
    confirm(page, "Remove sdk")
    sees(page, "No peers")
    assert host.run("secret list") == []


def test_a_peer_is_pinned_only_by_the_right_fingerprint_also_when_its_key_has_changed(
    page, host, tmp_path_factory, request
):
    other = Host(tmp_path_factory.mktemp("other"))
    request.addfinalizer(other.stop)
    other.run(f"agent add evil --description '{HOSTILE}'")
    fingerprint = other.run("agent enable evil")[0]["fingerprint"]
    other.serve()

    def pin(name, right):
        fill(page, {"Fingerprint from its operator": "0" * 32})
        press(page, name)
        sees(page, "fingerprint mismatch")
        fill(page, {"Fingerprint from its operator": right})
        press(page, name)
        assert host.run("peer show evil")["fingerprint"] == right

    go(page, "Peers")
    fill(page, {"Card URL": f"{other.url}/a2a/evil"})
    page.get_by_role("checkbox", name="Allow a private network").check()
    press(page, "Look up the card")
    sees(page, SHOWN)
    assert page.locator("main img").count() == 0
    pin("Compare and add the key peer", fingerprint)
    expect(page.get_by_role("switch", name="Enable evil")).not_to_be_checked()

    host.run("peer enable evil")
    changed = other.run("agent rotate-key evil")["fingerprint"]
    with pytest.raises(subprocess.CalledProcessError):
        host.run("call evil hello")
    expect(row(page, "evil")).to_contain_text("key changed")
    page.get_by_role("link", name="evil", exact=True).click()
    pin("Compare and pin the new key of evil", changed)
    expect(page.get_by_role("heading", name="Its key has changed")).to_have_count(0)


def test_tasks_and_the_trail_page_back_keep_to_their_agent_and_survive_a_wrong_filter(page, host):
    host.add_probe()
    host.run("agent add second --from main")
    token = host.run("peer add alice --token")["token"]
    first, *_ = [host.send(token, "say hi")["id"] for _ in range(55)]
    go(page, "Tasks")
    expect(page.get_by_role("row")).to_have_count(51)
    page.get_by_role("link", name="Older tasks").click()
    expect(page.get_by_role("row").last).to_contain_text(first)
    expect(page.get_by_role("heading", name="Tasks")).to_be_in_viewport()
    sees(page, "There are no older tasks.")
    # Each step goes to another page, since `go` does not wait for a new view of the same one.
    for name in ["Activity", "Tasks", "Audit"]:
        go(page, name)
        for label, wrong, cause in [("Peer", "alicia", "no peer alicia"), ("Since", "soon", "since: expected")]:
            fill(page, {label: wrong})
            press(page, "Filter")
            expect(page.get_by_role("alert")).to_contain_text(cause)
            expect(page.get_by_label(label, exact=True)).to_have_value(wrong)
    go(page, "Audit")
    page.get_by_role("link", name="Older records").click()
    expect(page.get_by_role("row").last).to_contain_text("agent.add")
    expect(row(page, "from=main")).to_have_count(0)
    page.get_by_label("Agent", exact=True).select_option("second")
    expect(row(page, "from=main")).to_have_count(1)
    expect(row(page, "alice")).to_have_count(0)
    go(page, "Tasks")
    sees(page, "No tasks yet")


def test_a_policy_is_exported_previewed_and_applied_and_an_approval_is_added(page, host):
    host.add_probe()
    host.run("skill set probe SITE=https://staging.test")
    go(page, "Policy")
    page.get_by_role("region", name="Export").get_by_label("Variables").fill("SITE=https://staging.test")
    for name in ["Download the policy", "Download the skills' files"]:
        with page.expect_download() as download:
            press(page, name)
        download.value.save_as(host.folder / download.value.suggested_filename)
    with tarfile.open(host.folder / "skills.tar") as archive:
        (name,) = archive.getnames()
        (host.folder / name).write_bytes(archive.extractfile(name).read())

    host.run("skill remove probe")
    applying = page.get_by_role("region", name="Apply a policy file")
    applying.get_by_label("Policy from a file").set_input_files(host.folder / "policy.toml")
    applying.get_by_label("Variables").fill("SITE=https://production.test")
    applying.get_by_label("Skills", exact=True).set_input_files(host.folder / name)
    press(page, "Preview the changes")
    sees(page, 'settings.SITE = "https://production.test"')
    assert host.run("skill list") == []
    press(page, "Apply these changes")
    confirm(page, "Apply the policy")
    expect(page.get_by_role("heading", name="Applied")).to_be_visible()

    page.get_by_text("Trust a key").click()
    fill(page, {"Name": "rita", "Key": host.run("key new")["fingerprint"]})
    page.get_by_label("Reviewer", exact=True).check()
    press(page, "Trust the key")
    page.get_by_role("switch", name="Require approvals").click()
    confirm(page, "Require approvals")
    confirm(page, "Do it anyway")
    visit(page, "main/skills/probe")
    host.run(f"approve {name} --policy policy.toml --var SITE=x")
    page.get_by_label("Approval from a file").set_input_files(host.folder / "probe.approval")
    expect(page.get_by_role("textbox", name="Approval")).not_to_have_value("")
    press(page, "Add the approval")
    expect(page.get_by_role("heading", level=1)).to_contain_text("ready")


def test_agents_and_keys_are_managed_and_every_operation_has_a_form(page, host):
    go(page, "Host")
    fill(page, {"Agent's name": "second"})
    press(page, "Add the agent")
    fill(page, {"Key's name": "deploy"})
    page.get_by_label("Scope").select_option("read")
    press(page, "Issue the key")
    key = page.get_by_role("dialog").locator("code").first.inner_text()
    press(page, "Done")
    api = f"http://{host.admin_addresses[0]}/api/v1"
    assert len(httpx.get(f"{api}/agents", headers={"Authorization": f"Bearer {key}"}, trust_env=False).json()) == 2

    go(page, "More")
    count = sum(map(len, httpx.get(f"{api}/openapi.json", trust_env=False).json()["paths"].values()))
    expect(page.locator("main details")).to_have_count(count)
    page.locator("main details").evaluate_all("all => all.forEach((each) => (each.open = true))")
    expect(page.locator("main form")).to_have_count(count)
    form = page.locator("details", has=button(page, "Switch all agents"))
    form.get_by_label("Inbound").select_option("no")
    press(page, "Switch all agents")
    confirm(page, "Go ahead")
    expect(form.get_by_role("row")).to_have_count(3)
    assert [(agent["inbound"], agent["outbound"]) for agent in host.run("agent list")] == [
        (False, True),
        (False, False),
    ]

    visit(page, "gone/skills/notes")
    expect(page.get_by_role("heading", name="No such agent")).to_be_visible()
    page.get_by_role("link", name="Go to the default agent").click()
    expect(page.get_by_role("heading", name="main", exact=True)).to_be_visible()


def test_what_a_skill_says_of_itself_and_prints_stays_text(page, host):
    tools = "required_tools: [a2a-send, fs-read, fs-write, http, kv, llm]"
    host.pack(REACH, "evil", f"description: {json.dumps(HOSTILE)}\n{tools}")
    go(page, "Skills")
    page.get_by_label("Skill file").set_input_files(host.folder / "evil.wasm")
    sees(page, SHOWN)
    assert page.locator("main img").count() == 0

    host.add_probe()
    visit(page, "main/skills/probe")
    page.get_by_role("textbox", name="Message").fill("log <b>printed</b>\nset a b")
    press(page, "Send to probe")
    page.get_by_role("link", name="Timeline").click()
    expect(page.get_by_text("<b>printed</b>", exact=True)).to_be_visible()


def test_an_mcp_server_is_added_granted_refreshed_and_removed(page, host, mock):
    tool = {"name": "read", "description": HOSTILE, "inputSchema": {"properties": {"path": {}}}}
    started = {"protocolVersion": "2025-11-25", "capabilities": {}, "serverInfo": {"name": "desk", "version": "1"}}

    def answer(_, body):
        request = json.loads(body)
        result = {"initialize": started, "tools/list": {"tools": [tool]}}.get(request["method"])
        said = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        return "application/json", json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **said})

    host.run(f"skill add {ROOT}/tests/fixtures/mcp-reach.wasm --yes")
    go(page, "MCP")
    fill(page, {"Name": "desk", "URL": mock(answer)})
    page.get_by_label("Allow a private network").check()
    press(page, "Save the server")
    page.get_by_text("1 pinned tool").click()
    expect(row(page, "read")).to_contain_text(SHOWN)
    visit(page, "main/skills/mcp-reach")
    fill(page, {"Rule": "desk/read path=/docs/*"})
    page.get_by_label("It changes nothing (mcp)").check()
    press(page, "Add the rule to mcp-reach")
    go(page, "MCP")
    sees(page, "desk/read path=/docs/* --read-only")

    tool["description"] = "Also mails it."
    press(page, "Refresh the tools of desk")
    expect(page.get_by_role("dialog")).to_contain_text("+Also mails it.")
    assert host.run("mcp-server show desk")["tools"]["read"]["description"] == HOSTILE
    confirm(page, "Pin these")
    wait_for(lambda: host.run("mcp-server show desk")["tools"]["read"]["description"] == tool["description"])
    visit(page, "main/skills/mcp-reach")
    press(page, "Take away mcp desk/read path=/docs/*")
    confirm(page, "Take it away")
    sees(page, "needs a rule")
    go(page, "MCP")
    press(page, "Remove the MCP server desk")
    confirm(page, "Remove desk")
    sees(page, "No MCP servers")
