"""What other tools read of the admin listener."""

import httpx
from openapi_spec_validator import validate
from prometheus_client.openmetrics.parser import text_string_to_metric_families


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
