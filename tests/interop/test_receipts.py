"""A receipt, checked with PyJWT and rfc8785 alone."""

import hashlib

import httpx
import jwt
import pytest
import rfc8785

EXTENSION = "urn:writ:a2a:v1"


def test_a_stock_jose_library_verifies_a_receipt_and_its_hashes_can_be_made_again(writ):
    parts = [{"text": "héllo"}, {"data": {"z": 1.50, "a": [None, 1e21]}}]
    metadata = {"skillId": "echo", EXTENSION: {"receipt": True}}
    message = {"messageId": "1", "role": "ROLE_USER", "parts": parts, "metadata": metadata}
    with httpx.Client(headers={"Authorization": f"Bearer {writ.token}"}, trust_env=False) as http:
        task = http.post(f"{writ.url}/rest/message:send", json={"message": message}).json()["task"]
        key = jwt.PyJWKSet.from_dict(http.get(f"{writ.url}/.well-known/jwks.json").json()).keys[0]
    said = task["status"]["message"]
    attached = said["metadata"][EXTENSION]

    claims = jwt.decode(attached["receipt"], key, algorithms=["EdDSA"], issuer=writ.run("identity")["fingerprint"])
    results = [part for holder in [*task["artifacts"], said] for part in holder["parts"]]
    hashes = [hashlib.sha256(attached["salt"].encode() + rfc8785.dumps(each)).hexdigest() for each in (parts, results)]
    assert [claims["task"], claims["input_hash"], claims["output_hash"]] == [task["id"], *hashes]
    with pytest.raises(jwt.InvalidSignatureError):
        jwt.decode(attached["receipt"].replace(".eyJ", ".eyK"), key, algorithms=["EdDSA"])
