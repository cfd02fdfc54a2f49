"""A simulated JupyterHub for the demo. Once its values have gpuwaste's culler, it asks for the list as that would.

It stops nothing, since the simulated cluster's pods are fixed. The tests run the culler in a real JupyterHub.
"""

import json
import time
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from sandbox import servers
from sandbox.github import LocalGitHub

KEY_ID = "simulated"
LIST_PATH = "/v1/notebooks-to-stop"


class TokenIssuer:
    """Signs service accounts' tokens as an API server does, and writes its public key to a file."""

    def __init__(self, folder: Path) -> None:
        self._key = ec.generate_private_key(ec.SECP256R1())
        public = ECAlgorithm.to_jwk(self._key.public_key(), as_dict=True) | {"kid": KEY_ID, "alg": "ES256"}
        self.keys_file = folder / "keys.json"
        self.keys_file.write_text(json.dumps({"keys": [public]}))

    def token(self, namespace: str, **claims: object) -> str:
        usual = {"sub": f"system:serviceaccount:{namespace}:hub", "aud": ["gpuwaste"], "exp": time.time() + 600}
        return jwt.encode(usual | claims, self._key, "ES256", headers={"kid": KEY_ID})


def ask_if_installed(github: LocalGitHub, values_path: str, bot_address: str, token: str) -> None:
    """Asks the bot what to stop, if the culler's pull request has been merged."""
    if "gpuwaste-culler" in github.files()[values_path]:
        with servers.local_session() as session:
            headers = {"Authorization": f"Bearer {token}"}
            session.get(f"http://{bot_address}{LIST_PATH}", headers=headers, timeout=120).raise_for_status()
