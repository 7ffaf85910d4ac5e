"""Thirty skills and thirty peers, and every page at a phone's width. With SCREENSHOTS, pictures of each go into that folder."""

import collections
import json
import os
import re

import pytest
from deployment import REACH
from playwright.sync_api import expect
from steps import fill, press, sees, visit

PAGES = [
    "overview",
    "skills",
    "exposure",
    "peers",
    "tasks",
    "activity",
    "audit",
    "models",
    "confirmations",
    "mcp",
    "secrets",
    "policy",
    "host",
    "more",
]
FOLDER = "srv/shared/departments/engineering/documents/team-{}"


@pytest.fixture
def crowd(host, mock):
    """Peers 0 to 10 may call every skill, and each other peer the skill of its number. Skill 29 lacks its secret."""
    completion = {"choices": [{"message": {"content": "Done."}}], "usage": {"total_tokens": 42}}
    interface = {"protocolBinding": "JSONRPC", "protocolVersion": "1.0"}
    card = {"name": "far", "description": "Far away.", "version": "1", "capabilities": {}, "skills": []}
    url = mock(
        lambda path, _: (
            "application/json",
            json.dumps(completion if "chat" in path else {**card, "supportedInterfaces": [{"url": url, **interface}]}),
        )
    )
    host.run("secret set key", feed="a-secret")
    host.run(f"model add small --url {url} --secret key --allow-private")
    host.run(f"peer add far --url {url} --no-credential --allow-private")
    host.run("peer enable far")
    host.run("policy export -o policy.toml")
    # Files that differ only in their own files are compiled once.
    (host.folder / "own").mkdir()
    (host.folder / "own/notes.txt").write_text("notes")
    policy = (host.folder / "policy.toml").read_text()
    for number in range(30):
        name, folder = f"skill-{number}", host.folder / FOLDER.format(number % 6)
        folder.mkdir(parents=True, exist_ok=True)
        lines = "description: Reads a team's documents.\nversion: 1.0.0\nrequired_tools: [a2a-send, fs-read, fs-write, http, kv, llm]"
        digest = host.pack(REACH, name, lines, "--files own")["digest"]
        site = f"{url}/** --allow-private" if number == 0 else f"https://api-{number % 4}.example.com/v1/items"
        secret = " --secret token" * (number == 29)
        policy += f"""
            [agents.main.skills.{name}]
            digest = "{digest}"
            exposure = "exposed"
            grants = {{ a2a-send = ["far"], fs-read = ["docs={folder}"], fs-write = ["out={folder}/{{caller}}"], http = ["GET {site}{secret}"], kv = [], llm = [] }}
            [agents.main.peers.partner-{number}]
            kind = "token"
            enabled = true
            scope = ["{"*" if number <= 10 else name}"]
        """
    (host.folder / "policy.toml").write_text(policy)
    (host.folder / "SKILL.md").unlink()
    token = host.run("policy apply policy.toml .")["tokens"]["main/partner-0"]
    steps = [
        ["entries", "docs"],
        ["http", "GET", f"{url}/a?b=c"],
        ["chat", [["untrusted", "hi"]]],
        ["read", "etc/passwd"],
        ["ask"],
    ]
    return host.send(token, json.dumps(steps), "skill-0")["id"]


def look_at(page, label, paths):
    for width in [1280, 375]:
        page.set_viewport_size({"width": width, "height": 800})
        for path in paths:
            visit(page, f"main/{path}")
            expect(page.locator("nav [aria-current]")).to_have_text(
                path.split("/")[0].capitalize().replace("Mcp", "MCP")
            )
            expect(page.locator("main h1")).to_be_visible()
            expect(page.get_by_text(re.compile("^(Loading|Counting|Verifying the trail)…"))).to_have_count(0)
            snap(page, f"{label}-{width}-{re.sub('/.*', '-item', path)}")
            assert page.evaluate("document.documentElement.scrollWidth") <= width, path
            too_wide = "all => all.filter((each) => each.scrollWidth > each.clientWidth).length"
            assert page.locator(".scroll").evaluate_all(too_wide) == 0, path
            names = collections.Counter(re.findall(r'- button "(.*?)"', page.locator("main").aria_snapshot()))
            assert [name for name, count in names.items() if count > 1] == [], path


def snap(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{folder}/{name}.png", full_page=True)


def test_every_empty_page_fits_a_phone_and_names_its_buttons_apart(page):
    look_at(page, "empty", PAGES)


def test_exposure_reads_at_thirty_skills_and_peers_and_every_full_page_fits_a_phone(page, host, crowd):
    visit(page, "main/exposure")

    def spots(column):
        return page.get_by_role("list", name=column).locator("button > span")

    def choose(column, text):
        page.get_by_role("list", name=column).get_by_text(text, exact=True).click()

    expect(spots("Peers")).to_have_count(31)
    folders = [str(host.folder / FOLDER.format(number)) for number in range(6)]
    assert set(folders) <= set(spots("Destinations").all_inner_texts())
    is_cut_off = (
        "all => all.some((each) => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight)"
    )
    assert not page.locator(".paths button").evaluate_all(is_cut_off)

    choose("Peers", "partner-13")
    expect(spots("Skills")).to_have_text(["skill-13"])
    expect(page.locator(".lines path")).to_have_count(1 + spots("Destinations").count())
    expect(page.get_by_role("region", name="Where skills reach")).not_to_contain_text("skill-12")
    snap(page, "chosen-peer")
    press(page, "Show all paths")
    choose("Destinations", folders[5])
    expect(spots("Skills")).to_have_text([f"skill-{number}" for number in range(5, 30, 6)])
    snap(page, "chosen-destination")
    choose("Skills", "skill-29")
    expect(spots("Peers")).to_have_count(0)
    expect(page.get_by_role("region", name="Skills by tools")).to_contain_text("blocked")
    expect(page.locator("main .good")).to_have_count(0)
    press(page, "Show all paths")

    findings = page.get_by_role("region", name="Findings")
    findings.get_by_text("exfiltration · 30 findings").click()
    findings.get_by_text("Accept exfiltration of skill-3…").click()
    fill(
        findings.locator("form", has=page.get_by_label("Accept exfiltration of skill-3", exact=True)),
        {"Why it can be tolerated": "public data"},
    )
    press(page, "Accept exfiltration of skill-3")
    sees(page, "exfiltration · 29 findings")
    assert host.run("report")["accepted"][0]["acceptance"]["reason"] == "public data"

    visit(page, f"main/tasks/{crowd}")
    sees(page, "/a?b=c")
    sees(page, "HTTP 200 · 42 tokens")
    look_at(page, "full", [*PAGES, "skills/skill-0", "peers/far", f"tasks/{crowd}"])


def test_a_short_action_at_the_very_end_of_a_turn_stays_inside_its_timeline(page, crowd):
    def move_last_step_to_the_end(route):
        story = route.fetch().json()
        turn = story["turns"][0]
        turn["steps"][-1].update(at_us=turn["admission_us"] + turn["run_us"] - 1, took_us=1)
        route.fulfill(json=story)

    page.route(re.compile("/timeline"), move_last_step_to_the_end)
    visit(page, f"main/tasks/{crowd}")
    sees(page, "etc/passwd")
    look_at(page, "late-action", [f"tasks/{crowd}"])
