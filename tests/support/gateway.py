"""What stands in front of a shared metrics store: authentication, tenants, a path prefix and TLS."""

import ipaddress
import ssl
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from sandbox import servers
from sandbox.loopback import Response, json_response, serving


@contextmanager
def gateway(upstream, *, prefix="", requires=None, alter=None, tls=None):
    """Yield its address and the requests that it passed on. `alter` may change a reply's JSON."""
    passed = []

    def answer(request):
        if not request.path.startswith(f"{prefix}/api/"):
            return Response(b"not found", 404)
        if any(request.headers.get(name) != value for name, value in (requires or {}).items()):
            return Response(b"no", 401)
        passed.append(request)
        with servers.local_session() as session:
            reply = session.get(upstream + request.target.removeprefix(prefix))
        return json_response(alter(request, reply.json()) if alter else reply.json(), reply.status_code)

    with serving(answer, tls=tls) as url:
        yield url + prefix, passed


def self_signed(path):
    """A certificate for the loopback address, with its key in the same file."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, path.stem)])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(hours=1), now + timedelta(hours=1))
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path


def mutual_tls(server_certificate, client_certificate):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=client_certificate)
    context.load_cert_chain(server_certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    return context
