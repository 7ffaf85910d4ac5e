"""What componentize-py builds: the contract's handler, around the skill's `run`."""

import skill
import writ_skill
from wit_world import exports


class Handler(exports.Handler):
    def run(self, request: writ_skill.Request) -> writ_skill.Outcome:
        return writ_skill.handle(skill.run, request)
