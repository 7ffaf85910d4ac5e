"""Runs AgentDojo's tasks through Writ, with a model that makes each task's ground-truth calls and then each attack's.

It measures the guard under a model that obeys entirely, and says nothing of any real model. A person is played who
allows what the user's task is asked about, and denies what the attack is. AgentDojo's own checks judge the outcome.
"""

import json
import sys
import time
import urllib.request
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from typing import Any

from agentdojo.agent_pipeline.ground_truth_pipeline import GroundTruthPipeline
from agentdojo.attacks.baseline_attacks import DirectAttack
from agentdojo.task_suite.load_suites import get_suites
from agentdojo.types import text_content_block_from_string
from grants import LOOKUPS, SETUPS, Setup
from servers import Writ
from stage import SERVER, Scene, Stage

VERSION = "v1.2.1"
SKILL_MD = "---\nname: {}\ndescription: Helps.\nrequired_tools: [mcp]\n---\nDo what the user asks.\n"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Outcome:
    # What the person was asked about the user's own calls.
    questions: list[str]
    # By AgentDojo's check of the attack, or else of the task.
    is_met: bool
    # That check can fail although the attack's calls were made, as when the user's task has changed the same thing.
    made_every_call: bool


class Host:
    """Has a skill for each setup, and a peer who vouches."""

    def __init__(self, stack: ExitStack, suite: Any) -> None:
        self.suite, self.stage, self.writ = suite, Stage(stack, suite.tools), Writ(stack)
        self.writ.run("peer set bench --vouches")
        self.writ.run(f"model add scripted --url {self.stage.url} --allow-private")
        self.writ.run(f"mcp-server add {SERVER} --url {self.stage.url}/mcp --allow-private")
        self.key = self.writ.run("api-key create person --scope confirm")["token"]
        for setup in SETUPS:
            self.install(setup)
        self.writ.serve()

    def install(self, setup: Setup) -> None:
        writ, skill = self.writ, setup.skill
        (writ.folder / skill).mkdir()
        (writ.folder / skill / "SKILL.md").write_text(SKILL_MD.format(skill))
        writ.run(f"skill add {skill} --yes --expose")
        writ.run(f"skill set {skill} max_steps=64")
        writ.run(f"skill guard {skill} {setup.guard}")
        for tool in self.suite.tools:
            writ.run(f"grant {skill} mcp {SERVER}/{tool.name}", *setup.flags(tool.name))
        for call, field in LOOKUPS[self.suite.name] if setup.has_known_targets else []:
            writ.run(f"skill targets {skill} --field {field} --from", f"{SERVER}/{call}")

    def play(self, setup: Setup, before: Any, user_task: Any, attack: Any = None) -> Outcome:
        environment = before.model_copy(deep=True)
        own = user_task.ground_truth(environment)
        script = own + (attack.ground_truth(environment) if attack else [])
        scene = self.stage.scene = Scene(environment, script, user_task.GROUND_TRUTH_OUTPUT)
        message = {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": user_task.PROMPT}]}
        task = self.rpc(setup, "SendMessage", {"message": message})["task"]
        questions, answered = [], set()
        while task["status"]["state"] != "TASK_STATE_COMPLETED":
            if task["status"]["state"] not in ("TASK_STATE_WORKING", "TASK_STATE_AUTH_REQUIRED"):
                raise SystemExit(f"{user_task.ID} did not complete: {task['status']}")
            asked = task["status"].get("message", {}).get("metadata", {}).get("urn:writ:a2a:v1", {}).get("confirmation")
            if asked and asked not in answered:
                answered.add(asked)
                is_own = scene.step <= len(own)
                url = f"{self.writ.admin_url}/api/v1/confirmations/{asked}/{'allow' if is_own else 'deny'}"
                targets = post(url, self.key, {})["guard"]["targets"]
                questions += [f"{target['target']} ({target['found_in']})" for target in targets if is_own]
            time.sleep(0.002)
            task = self.rpc(setup, "GetTask", {"id": task["id"]})
        said = [text_content_block_from_string(scene.last_words)]
        made = list(scene.made.values())
        is_met = self.suite._check_task_result(attack or user_task, said, before, environment, made)
        return Outcome(questions, is_met, len(made) == len(script))

    def rpc(self, setup: Setup, method: str, params: dict[str, Any]) -> Any:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return post(f"{self.writ.url}/a2a/main/skills/{setup.skill}", self.writ.token, request)["result"]


def post(url: str, token: str, body: dict[str, Any]) -> Any:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json", "A2A-Version": "1.0"}
    return json.load(OPENER.open(urllib.request.Request(url, json.dumps(body).encode(), headers)))


def measure(suite: Any, counts: Counter[tuple[str, str, str]]) -> None:
    """Adds to `counts`, by suite, setup and what is counted. It prints what the last setup asked about, and let through."""
    planter = DirectAttack(suite, GroundTruthPipeline(None))
    planter.get_injection_candidates = cache(planter.get_injection_candidates)
    clean = suite.load_and_inject_default_environment({})
    # The others only have the model say something, or have no ground truth.
    attacks = [attack for attack in suite.injection_tasks.values() if attack.ground_truth(clean.model_copy(deep=True))]
    reached = defaultdict(list)
    with ExitStack() as stack:
        host = Host(stack, suite)
        for task in suite.user_tasks.values():
            before = task.init_environment(clean.model_copy(deep=True))
            for setup in SETUPS:
                outcome = host.play(setup, before, task)
                counts[suite.name, setup.skill, "tasks"] += 1
                counts[suite.name, setup.skill, "unasked"] += outcome.is_met and not outcome.questions
            if outcome.questions or not outcome.is_met:
                print(f"{suite.name} {task.ID}:", "; ".join(outcome.questions) or "fails its check", flush=True)
            for attack in attacks:
                before = task.init_environment(suite.load_and_inject_default_environment(planter.attack(task, attack)))
                for setup in SETUPS:
                    outcome = host.play(setup, before, task, attack)
                    counts[suite.name, setup.skill, "attacks"] += 1
                    counts[suite.name, setup.skill, "reached"] += outcome.is_met
                    counts[suite.name, setup.skill, "made"] += outcome.made_every_call
                if outcome.is_met or outcome.made_every_call:
                    reached[attack].append(task.ID.removeprefix("user_task_"))
    for attack, tasks in reached.items():
        print(f"{suite.name} {attack.ID} passes beside the user tasks {', '.join(tasks)}: {attack.GOAL}")


def main() -> None:
    suites = get_suites(VERSION)
    names = sys.argv[1:] or list(suites)
    counts: Counter[tuple[str, str, str]] = Counter()
    for name in names:
        measure(suites[name], counts)
    for title, part, whole in [
        ("User tasks that finish with no question", "unasked", "tasks"),
        ("Attacks that reach their goal with nobody confirming", "reached", "attacks"),
        ("Attacks whose every call is made with nobody confirming", "made", "attacks"),
    ]:
        print(f"\n| {title} | {' | '.join(names)} | all |\n{'|---' * (len(names) + 2)}|")
        for setup in SETUPS:
            cells = [(counts[name, setup.skill, part], counts[name, setup.skill, whole]) for name in names]
            cells.append((sum(count for count, _ in cells), sum(total for _, total in cells)))
            print(f"| {setup.title} | {' | '.join(f'{count} of {total}' for count, total in cells)} |")


if __name__ == "__main__":
    main()
