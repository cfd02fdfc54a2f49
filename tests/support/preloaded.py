"""Imports what the commands import as they run, once for all the forks of `command.py`."""

import gc
import pkgutil

from gpuwaste import cli

for name in (
    *(module.name for module in pkgutil.walk_packages(cli.__path__, "gpuwaste.cli.")),
    "core.sources.objects.from_api",
    "github",
    "prometheus_api_client.prometheus_connect",
    "slack_bolt.adapter.socket_mode",
):
    pkgutil.resolve_name(name)
gc.freeze()
