"""Simulated workloads as people apply them, and a certificate for loopback."""

import ipaddress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.scheduling import container


def workload(kind, gpus=1, name="train", namespace="ml", labels=None, own=None, **pod):
    """`own` is added to the spec that holds the pod's template, and `pod` to the pod's."""
    metadata = {"name": name, "namespace": namespace, "labels": labels or {}}
    pod = {"containers": [container(gpus)], **pod}
    if kind == "Pod":
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": pod}
    if kind in ("Job", "CronJob"):
        spec = {"template": {"spec": pod | {"restartPolicy": "Never"}}, **(own or {})}
        spec = spec if kind == "Job" else {"schedule": "0 3 * * *", "jobTemplate": {"spec": spec}}
        return {"apiVersion": "batch/v1", "kind": kind, "metadata": metadata, "spec": spec}
    template = {"metadata": {"labels": {"app": name}}, "spec": pod}
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template, **(own or {})}
    return {"apiVersion": "apps/v1", "kind": kind, "metadata": metadata, "spec": spec}


def owned(item, kind):
    owner = {"apiVersion": "batch/v1", "kind": kind, "name": "owner", "uid": "1", "controller": True}
    return item | {"metadata": item["metadata"] | {"ownerReferences": [owner]}}


def review(item, old=None):
    operation = "UPDATE" if old else "CREATE"
    return {"uid": "1", "namespace": "ml", "operation": operation, "object": item, "oldObject": old}


def write_certificate(folder):
    """tls.crt and tls.key, self-signed. Returns the certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "webhook")])
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    hour = timedelta(hours=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - hour, now + hour)
    pem = serialization.Encoding.PEM
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256()).public_bytes(pem)
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (folder / "tls.key").write_bytes(private)
    (folder / "tls.crt").write_bytes(certificate)
    return certificate.decode()
