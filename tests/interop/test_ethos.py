"""Replays Ethos' recorded exchanges against a real server, signed afresh with the recording's test keys."""

import base64
import itertools
import json
import os
import time
from pathlib import Path

import httpx
import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

pytestmark = pytest.mark.skipif("VECTORS" not in os.environ, reason="VECTORS is not set")

DIFFERENT = {
    "failed_required_tools_absent": "such a skill cannot be installed",
    "refuse_method_tasks_get": "without a proof, that is A2A 0.3",
    "refuse_public_spec_params": "without a proof, that is A2A 0.3",
    "refuse_batch": "without a credential, nothing shows that the caller is Ethos",
    "refuse_bad_json": "without a credential, nothing shows that the caller is Ethos",
    "refuse_card_without_query": "that is the default agent's card",
    "refuse_challenge_unknown_agent": "an unknown agent is a 404 on every route",
    "refuse_superseded_token": "a new token does not end an older one",
    "refuse_expired_token": "it needs the server's clock to be moved",
    "refuse_body_too_large": "its body was not recorded",
}


def canonical(value):
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()


def shape(body):
    """What must be the same: the keys, their types, and every value but ids, times and wording."""
    if isinstance(body, dict):
        fixed = ("jsonrpc", "code", "state", "error", "target_agent_id", "personalityId", "peerFingerprint", "skills")
        return {k: v if k in fixed and not isinstance(v, dict) else shape(v) for k, v in body.items() if k != "writ"}
    return type(body).__name__


class Replay:
    def __init__(self, vectors, root):
        seeds = {name: bytes.fromhex(key["seed_hex"]) for name, key in vectors["keys"].items()}
        self.keys = {name: Ed25519PrivateKey.from_private_bytes(seed) for name, seed in seeds.items()}
        self.root, self.live, self.dates = root, {}, itertools.count(int(time.time() * 1000))

    def sign(self, key="client", **statement):
        return base64.b64encode(self.keys[key].sign(canonical(statement))).decode()

    def renew(self, name, sent):
        """The recorded request, with what was random or timed replaced by what this run has."""
        path, body, headers = sent["path"], sent["body"], dict(sent["headers"])
        for recorded, live in self.live.items():
            path = path.replace(recorded, live)
        if path.endswith("/response"):
            answer = json.loads(body)
            signed = {"nonce": self.live[answer["nonce"]], "timestamp": next(self.dates)}
            signature = self.sign(context="a2a-auth-challenge", target_agent_id="echo-bot", **signed)
            body = json.dumps({**answer, **signed, "signature": signature})
        if "authorization" in headers:
            headers["authorization"] = f"Bearer {self.token}"
        if "x-a2a-pop" in headers:
            date = next(self.dates) - (61_000 if name == "refuse_proof_stale" else 0)
            date = int(self.live.setdefault(headers["x-a2a-pop-timestamp"], str(date)))
            jti = jwt.decode(self.token, options={"verify_signature": False})["jti"]
            method = "message/send" if body else "tasks/subscribe"
            key = "other" if name == "refuse_proof_wrong_key" else "client"
            headers["x-a2a-pop"] = self.sign(key, context="a2a-request-pop", jti=jti, method=method, timestamp=date)
            headers["x-a2a-pop-timestamp"] = str(date)
        body = body and body.replace('"echo-status","message"', '"echo","message"').replace(':"slow","m', ':"echo","m')
        return httpx.request(sent["method"], self.root + path, headers=headers, content=body, trust_env=False)

    def learn(self, recorded, live):
        self.token = live.get("token") or getattr(self, "token", None)
        for key in ("nonce", "taskId"):
            if key in recorded:
                self.live[recorded[key]] = live[key]
        if isinstance(recorded.get("result"), dict):
            self.learn(recorded["result"], live["result"])


def last_json(text):
    return json.loads(text.strip().rsplit("data: ", 1)[-1])


def test_every_recorded_exchange_has_the_same_status_and_shape(writ):
    vectors = json.loads((Path(os.environ["VECTORS"]) / "ethos.json").read_text())
    for line in [
        "agent add echo-bot",
        "agent enable echo-bot",
        "skill add example:echo --yes --expose --agent echo-bot",
        f"peer add caller --public-key {vectors['keys']['client']['public_key_base64']} --agent echo-bot",
        "peer enable caller --agent echo-bot",
    ]:
        writ.run(line)
    replay, exchanges = (
        Replay(vectors, writ.root),
        [each for each in vectors["exchanges"] if each["name"] not in DIFFERENT],
    )
    assert len(exchanges) == len(vectors["exchanges"]) - len(DIFFERENT) == 25
    for exchange in exchanges:
        name, recorded = exchange["name"], exchange["response"]
        reply = replay.renew(name, exchange["request"])
        body, expected = last_json(reply.text), last_json(recorded["body"])
        assert (reply.status_code, reply.headers["content-type"]) == (recorded["status"], recorded["content_type"]), (
            name
        )
        # The recording of a stream on a running task lacks its last event.
        if expected.get("status") != "working":
            assert shape(body) == shape(expected), name
        replay.learn(expected, body)

    card = httpx.get(writ.run("identity --agent echo-bot")["ethos_card_url"], trust_env=False).json()
    key = Ed25519PublicKey.from_public_bytes(base64.b64decode(card["publicKey"]))
    key.verify(base64.b64decode(card.pop("signature")), canonical(card))
    assert jwt.decode(replay.token, key, ["EdDSA"], audience="echo-bot")["sub"] == "caller"
