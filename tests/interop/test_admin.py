"""What other tools read of the admin listener."""

import subprocess
import sys
from pathlib import Path

import httpx
from openapi_spec_validator import validate
from prometheus_client.openmetrics.parser import text_string_to_metric_families

NOTES = Path(__file__).parent / "../../guest-skills/dist/notes.wasm"


def test_prometheus_own_parser_reads_the_metrics(writ):
    message = {"messageId": "1", "role": "ROLE_USER", "parts": [{"text": "set a b"}], "metadata": {"skillId": "notes"}}
    with httpx.Client(trust_env=False) as http:
        for token in [writ.token, "wrong"]:
            headers = {"Authorization": f"Bearer {token}"}
            http.post(f"{writ.url}/rest/message:send", json={"message": message}, headers=headers)
        families = text_string_to_metric_families(http.get(f"{writ.admin}/metrics").text)
    values = {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}
    assert values["writ_calls_total", "examples", "notes", "completed"] >= 1
    assert values["writ_call_duration_seconds_count", "examples", "notes"] >= 1
    assert values["writ_refusals_total", "UNAUTHENTICATED"] >= 1
    assert values["writ_tool_calls_total", "kv", "accepted"] >= 1
    assert (values[("writ_queued_calls",)], values[("writ_instance_limit",)]) == (0, 256)


def test_the_description_is_valid_openapi(writ):
    description = httpx.get(f"{writ.admin}/api/v1/openapi.json", trust_env=False).json()
    validate(description)
    assert description["paths"]["/api/v1/agents/{agent}/skills"]["post"]["operationId"] == "add_skill"


def test_a_client_that_is_generated_from_the_description_works(writ, tmp_path, monkeypatch):
    (tmp_path / "openapi.json").write_bytes(httpx.get(f"{writ.admin}/api/v1/openapi.json", trust_env=False).content)
    (tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = "--path openapi.json --config config.json --meta none --output-path writ_admin --fail-on-warning"
    subprocess.run(
        [sys.executable, "-m", "openapi_python_client", "generate", *options.split()], cwd=tmp_path, check=True
    )
    monkeypatch.syspath_prepend(tmp_path)
    from writ_admin import AuthenticatedClient, models, types
    from writ_admin.api.agents import add_agent, remove_agent
    from writ_admin.api.peers import add_peer
    from writ_admin.api.policy import export_policy, get_policy
    from writ_admin.api.review import get_report
    from writ_admin.api.skills import add_skill, call_skill, get_skill
    from writ_admin.api.tasks import explain_task, get_task, list_tasks, summarise_activity
    from writ_admin.api.trail import list_records

    key = writ.run("api-key create generated --scope admin")["token"]
    with AuthenticatedClient(writ.admin, key, httpx_args={"trust_env": False}) as client:
        assert add_agent.sync(client=client, body=models.AddAgentBody(name="made")).inbound is False
        with NOTES.open("rb") as file:
            skill = add_skill.sync("made", client=client, body=types.File(file), yes=True, expose=True)
        assert (skill.state, skill.granted) == (models.Readiness.READY, [models.Tool.KV])
        body = models.AddPeerBody(name="alice", kind=models.AddPeerBodyKind.TOKEN, rate=5)
        peer = add_peer.sync("made", client=client, body=body)
        assert (peer.skills, peer.rate, peer.token in peer.curl) == (["notes"], 5, True)
        assert "is disabled" in peer.warnings[0]

        answer = call_skill.sync("made", "notes", client=client, body=models.CallSkillBody(text="set door 4711"))
        (listed,) = list_tasks.sync("made", client=client, since="1h", skill="notes").tasks
        assert get_task.sync("made", listed.id, client=client).artifacts[0].parts[0].text == answer.text == "saved door"
        assert explain_task.sync("made", listed.id, client=client).turns[0].steps[0].event == "kv.set"
        assert summarise_activity.sync(client=client, agent="made").skills[0].outcomes["completed"] == 1
        assert list_records.sync(client=client, agent="made", limit=1).records[0].actor == "key:generated"
        assert models.FindingKind.UNSIGNED in [each.kind for each in get_report.sync("made", client=client).findings]
        assert get_policy.sync(client=client).agents["made"].skills["notes"].digest == skill.digest
        assert skill.digest.encode() in export_policy.sync(client=client).payload.read()
        assert "has no skill `nope`" in get_skill.sync("made", "nope", client=client).error
        assert remove_agent.sync("made", client=client, yes=True).removed == "made"
