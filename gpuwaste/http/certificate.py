"""A TLS certificate that is picked up again when cert-manager renews its files."""

import ssl
from pathlib import Path

import structlog

from core.model.errors import GpuWasteError, root_cause

log = structlog.get_logger()


class Certificate:
    """A certificate and its key. While the two files do not match, the last good pair goes on serving."""

    def __init__(self, certificate: Path, key: Path) -> None:
        self._files = (certificate, key)
        self._contents = self._read()
        self._latest = self._load()
        self.context = self._load()
        """The context to listen with. It hands each new connection to the latest pair."""
        self.context.sni_callback = self._use_the_latest

    def _use_the_latest(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        """Runs at the start of each handshake, and reloads the files first if they have changed."""
        contents = self._read()
        if contents != self._contents:
            self._contents = contents
            try:
                self._latest = self._load()
                log.info("certificate_reloaded")
            except GpuWasteError as error:
                log.warning("certificate_not_reloaded", error=str(error))
        connection.context = self._latest

    def _read(self) -> list[bytes]:
        try:
            return [file.read_bytes() for file in self._files]
        except OSError:
            return []

    def _load(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        try:
            context.load_cert_chain(*self._files, password="")  # or an encrypted key would prompt for one
        except OSError as error:
            raise GpuWasteError(
                f"{self._files[0]} and {self._files[1]} cannot be used ({root_cause(error)}). "
                "Give a certificate and its unencrypted key, in PEM."
            ) from None
        return context
