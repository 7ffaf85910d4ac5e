"""Nothing is destroyed by a slip, and what is typed is what is sent."""

from playwright.sync_api import expect
from steps import button, confirm, fill, go, press, sees, visit


def test_a_double_click_takes_one_rule_and_only_after_a_yes(page, host):
    host.add_probe(tools="kv, progress, http")
    host.run("grant probe http 'GET https://a.test/' 'GET https://b.test/' 'GET https://c.test/'")
    visit(page, "main/skills/probe")
    button(page, "Take away http GET https://a.test/").dblclick()
    dialog = page.get_by_role("dialog")
    expect(button(dialog, "Leave it as it is")).to_be_focused()
    assert len(host.run("skill show probe")["rules"]["http"]) == 3
    button(dialog, "Take it away").dblclick()
    expect(button(page, "Take away http GET https://a.test/")).to_have_count(0)
    expect(dialog).to_have_count(0)
    assert host.run("skill show probe")["rules"]["http"] == ["GET https://b.test/", "GET https://c.test/"]
    assert page.evaluate("document.activeElement.closest('section')?.ariaLabel") == "Tools"


def test_revoking_cancelling_and_exposing_each_take_a_second_step(page, host):
    host.add_probe()
    task = host.send(host.run("peer add alice --token")["token"], "ask one")["id"]
    visit(page, "main/skills/probe")
    button(page, "Revoke kv").press("Enter")
    page.keyboard.press("Enter")
    sees(page, "Nothing was changed.")
    expect(button(page, "Revoke kv")).to_be_focused()

    visit(page, f"main/tasks/{task}")
    press(page, "Cancel the task of probe")
    page.keyboard.press("Escape")
    sees(page, "Nothing was changed.")
    assert (host.run("task list")[0]["state"], host.run("skill show probe")["blocked"]) == ("input-required", False)
    press(page, "Cancel the task of probe")
    confirm(page, "Cancel the task")
    expect(page.get_by_role("heading", level=1)).to_have_text("Task canceled")

    host.run("skill hide probe")
    go(page, "Skills")
    exposure = page.get_by_label("Exposure of probe", exact=True)
    expect(exposure).to_have_value("hidden")
    exposure.press("ArrowDown")
    host.run("skill add example:echo")
    sees(page, "echo")
    expect(exposure).to_have_value("exposed")
    assert host.run("skill show probe")["exposure"] == "hidden"
    press(page, "Apply the exposure of probe")
    assert host.run("skill show probe")["exposure"] == "exposed"


def test_try_it_sends_what_was_typed_and_a_typo_keeps_the_paused_task(page, host):
    host.run("skill add example:echo --yes")
    host.add_probe()
    visit(page, "main/skills/echo")
    text, data, contents = (
        "  two\n\nlines ",
        '{"id":9007199254740993,"big":123456789012345678901234567890}',
        bytes(range(256)),
    )
    page.get_by_role("textbox", name="Message").fill(text)
    fill(page, {"Data (JSON)": data})
    page.get_by_label("Files", exact=True).set_input_files(
        {"name": "a.bin", "mimeType": "image/png", "buffer": contents}
    )
    press(page, "Send to echo")
    sees(page, '"id": 9007199254740993')
    with page.expect_download() as download:
        press(page, "Save a.bin")
    assert download.value.path().read_bytes() == contents
    (sent,) = host.run(f"task get {host.run('task list')[0]['id']}")["history"]
    assert (sent["parts"][0]["text"], sent["parts"][1]["data"]["big"]) == (text, 123456789012345678901234567890)

    visit(page, "main/skills/probe")
    message = page.get_by_role("textbox", name="Message")
    expect(button(page, "Send to probe")).to_be_visible()
    message.fill("ask one")
    press(page, "Send to probe")
    sees(page, "Your next message answers it.")
    message.fill("say done")
    fill(page, {"Data (JSON)": "{oops"})
    press(page, "Send to probe")
    sees(page, "no valid JSON, so nothing was sent")
    fill(page, {"Data (JSON)": "{}"})
    press(page, "Send to probe")
    assert [task["state"] for task in host.run("task list --skill probe")] == ["completed"]


def test_a_second_enter_loses_no_token_and_sends_no_empty_answer(page, host):
    host.add_probe()
    go(page, "Peers")
    page.get_by_role("region", name="Issue a token").get_by_label("Name").press_sequentially("alice\n")
    dialog = page.get_by_role("dialog")
    token = dialog.locator(".copy code").first.inner_text()
    page.keyboard.press("Enter")
    expect(dialog).to_contain_text(token)
    press(page, "Done")

    visit(page, f"main/tasks/{host.send(token, 'ask one')['id']}")
    press(page, "Answer the task")
    sees(page, "The answer is empty")
    assert host.run("task list")[0]["state"] == "input-required"


def test_a_question_ends_with_its_page_and_the_plain_forms_ask_too(page, host):
    host.run("peer add alice --token")
    go(page, "Peers")
    press(page, "Remove alice")
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)

    host.run("secret set key", feed="the-old-value")
    before = host.run("secret list")
    go(page, "More")
    form = page.locator("details", has_text="Set secret")
    form.locator("summary").click()
    fill(form, {"Name": "key", "Value": "the-new-value"})
    press(page, "Set secret")
    expect(page.get_by_role("dialog")).to_contain_text("name: key")
    expect(page.get_by_role("dialog")).not_to_contain_text("the-new-value")
    confirm(page, "Leave it as it is")
    sees(page, "Nothing was changed.")
    assert (host.run("secret list"), len(host.run("peer list"))) == (before, 1)


def test_a_policy_is_applied_only_as_it_was_previewed(page, host):
    host.run("peer add alice --token --rate 5")
    host.run("policy export -o policy.toml")
    go(page, "Policy")
    edited = (host.folder / "policy.toml").read_text().replace("rate = 5", "rate = 6")
    page.get_by_role("textbox", name="Policy", exact=True).fill(edited)
    press(page, "Preview the changes")
    host.run("peer disable alice")
    press(page, "Apply these changes")
    confirm(page, "Apply the policy")
    sees(page, "has changed since the preview")
    assert [(peer["rate"], peer["enabled"]) for peer in host.run("peer list")] == [(5, False)]
