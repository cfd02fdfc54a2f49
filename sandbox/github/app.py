"""A GitHub App that is installed on every repository: it trades a signed JWT for the token."""

import re

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from sandbox.github.api import TOKEN
from sandbox.loopback import Request, Response, json_response


class App:
    id = "4242"

    def __init__(self) -> None:
        self._key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        self.private_key = self._key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        ).decode()

    def answer(self, request: Request) -> Response | None:
        """Answers a request for the App's installation or for its token. Returns None for any other path."""
        if not re.fullmatch(r"/repos/[^/]+/[^/]+/installation|/app/installations/7/access_tokens", request.path):
            return None
        try:
            jwt.decode(request.token, self._key.public_key(), ["RS256"], issuer=self.id)
        except jwt.PyJWTError:
            return json_response({"message": "A JSON web token could not be decoded"}, 401)
        if request.method == "GET":
            return json_response({"id": 7})
        return json_response({"token": TOKEN, "expires_at": "2999-01-01T00:00:00Z"}, 201)
