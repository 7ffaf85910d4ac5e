"""A key peer for wrk, which cannot sign: it shakes hands, and signs a round's proofs in advance."""

import base64
import hashlib
import json
import time
from dataclasses import replace

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from servers import Writ, post
from wrk import Call


def encode(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def now() -> int:
    return int(time.time() * 1000)


class KeyPeer:
    def __init__(self, writ: Writ) -> None:
        self.writ, self.key = writ, Ed25519PrivateKey.generate()
        public = self.key.public_key().public_bytes_raw()
        writ.run(f"peer add keyed --public-key {encode(public)} --rate unlimited --concurrency unlimited")
        writ.run("peer enable keyed")
        fingerprint, handshake = hashlib.sha256(public).hexdigest()[:32], f"{writ.url}/a2a-auth/main"
        card = {"id": "keyed", "publicKey": encode(public), "keyFingerprint": fingerprint, "writ": {}}
        challenge = {"card": card | {"signature": self.sign(card)}}
        signed = {
            "nonce": post(Call(f"{handshake}/challenge", body=json.dumps(challenge)))["nonce"],
            "timestamp": now(),
        }
        server = {"context": "writ-auth-challenge", "server": writ.run("identity")["fingerprint"]}
        answer = signed | {"signature": self.sign(signed | server), "fingerprint": fingerprint}
        self.token = post(Call(f"{handshake}/response", body=json.dumps(answer)))["token"]

    def sign(self, value: object) -> str:
        return encode(self.key.sign(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()))

    def calls(self, count: int) -> Call:
        call, path = self.writ.call(), self.writ.folder / "proofs"
        covered = {"content-digest": f"sha-256=:{encode(hashlib.sha256(call.body.encode()).digest())}:"}
        jti = json.loads(base64.urlsafe_b64decode(self.token.split(".")[1] + "=="))["jti"]
        statement = {"context": "writ-request-proof", "jti": jti, "method": "POST", "url": call.url}
        statement["headers"] = covered | {"a2a-version": "1.0"}

        def prove(number: int) -> str:
            """Each has the time at which it was made, as a real caller's has."""
            timestamp = now()
            signature = self.sign(statement | {"timestamp": timestamp, "nonce": f"{number:x}"})
            return f"{timestamp}.{number:x}.{signature}\n"

        path.write_text("".join(map(prove, range(count))))
        return replace(call, headers=covered | {"Authorization": f"Bearer {self.token}"}, proofs=path)
