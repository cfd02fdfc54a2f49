"""Adds to a JupyterHub's values the culler that stops only the notebooks which gpuwaste lists.

It is a service of its own, and no `cull_arbiter_hook`. The chart's image has jupyterhub-idle-culler 1.4, which has no
hook, and 2.0's hook cannot see whether a kernel is busy. The hub's own culler is left as it is.
"""

from collections.abc import Iterator

from core.actions.changes import AddItem, Caution, Change, DeclinedError, Definition, SetField
from core.actions.targets.cullers import ASK_THE_OWNERS, own_gpu_culler
from core.model.cluster.notebooks import ASKS_EVERY_SECONDS, TOKEN_AUDIENCE
from core.model.reasons import Wording
from core.model.trees import Keys, dig, entries, flag_at, mapping_at, text_at

NAME = "gpuwaste-culler"
SCRIPT_PATH = "/usr/local/etc/gpuwaste/culler.py"
TOKEN_FOLDER = "/var/run/secrets/gpuwaste"
TOKEN_SECONDS = 3600
CHART_DEFAULT_HOME = "/home/jovyan"
# The kinds of volume that go with their pod.
FLEETING_VOLUMES = ("emptyDir", "ephemeral")

# It needs only what JupyterHub itself does. It has no dollar sign or double brace, which deployers would fill in, and
# no empty line, which YAML's indent would leave with trailing spaces.
SCRIPT = '''\
"""Stops the idle GPU servers that gpuwaste lists. On any error, nothing stops."""
import json, os, sys, time
from datetime import datetime
from pathlib import Path
from urllib.parse import quote
from tornado.httpclient import HTTPClient
LIST_URL, TOKEN_FILE, EVERY_SECONDS = sys.argv[1:]
HUB_URL, HUB_TOKEN = os.environ["JUPYTERHUB_API_URL"], os.environ["JUPYTERHUB_API_TOKEN"]
http = HTTPClient()
def call(url, token, method="GET", body=None, seconds=20):
    reply = http.fetch(url, method=method, body=body and json.dumps(body), request_timeout=seconds,
                       headers={"Authorization": "Bearer " + token}, follow_redirects=False)
    return json.loads(reply.body or "null")
def hub(path, method="GET", body=None):
    return call(HUB_URL + path, HUB_TOKEN, method, body)
def is_since_warning(time_text, listed):
    return datetime.fromisoformat(time_text.replace("Z", "+00:00")).timestamp() >= listed["warned_at"]
def server_of(listed, user_path):
    """The running server in the listed pod, unless it has started since its owner was warned."""
    for server in hub(user_path)["servers"].values():
        state = server.get("state") or {}
        if server["ready"] and (state.get("namespace"), state.get("pod_name")) == (listed["namespace"], listed["pod"]):
            return None if is_since_warning(server["started"], listed) else server
def kernels_of(server, user, user_path):
    """Its kernels, or None if they cannot be seen. The server is sent a token that opens only itself."""
    try:
        routes = []
        while page := hub(f"/proxy?offset={len(routes)}"):
            routes += page.values()
        owner = (user, server["name"])
        (target,) = [r["target"] for r in routes if (r["data"].get("user"), r["data"].get("server_name")) == owner]
        scope = "access:servers!server=" + "/".join(owner)
        token = hub(user_path + "/tokens", "POST", {"scopes": [scope], "expires_in": 60, "note": "gpuwaste"})["token"]
        url = target.rstrip("/") + server["url"] + "api/kernels?no_track_activity=1"
        return call(url, token)
    except Exception as error:
        print("gpuwaste-culler cannot see the kernels of", user, repr(error))
def has_worked(kernel, listed):
    return kernel["execution_state"] == "busy" or is_since_warning(kernel["last_activity"], listed)
def stop_if_idle(listed, deadline):
    user_path = "/users/" + quote(listed["user"], safe="")
    if not (server := server_of(listed, user_path)):
        return
    kernels = kernels_of(server, listed["user"], user_path)
    is_idle = listed["cpu_is_idle"] if kernels is None else not any(has_worked(k, listed) for k in kernels)
    if is_idle and server_of(listed, user_path) and time.monotonic() < deadline:
        print("gpuwaste-culler stops", listed["pod"])
        hub(user_path + ("/servers/" + quote(server["name"], safe="") if server["name"] else "/server"), "DELETE")
def attempt(step, *arguments):
    try:
        step(*arguments)
    except Exception as error:
        print("gpuwaste-culler gives up until its next turn:", step.__name__, repr(error))
def cull():
    asked = time.monotonic()
    answer = call(LIST_URL, Path(TOKEN_FILE).read_text().strip(), seconds=120)
    for listed in answer["notebooks"]:
        attempt(stop_if_idle, listed, asked + answer["good_for_seconds"])
while True:
    attempt(cull)
    time.sleep(float(EVERY_SECONDS))'''

# The hub makes the service's token itself. Under `hub.services` the chart would, anew at each of Argo CD's renders.
SERVICE = f"""\
c.JupyterHub.services.append(dict(
    name="{NAME}",
    command=["python3", "-u", "{SCRIPT_PATH}",
             "%(url)s",
             "{TOKEN_FOLDER}/token", "{ASKS_EVERY_SECONDS}"]))
c.JupyterHub.load_roles.append(dict(
    name="{NAME}", services=["{NAME}"],
    scopes=["read:servers", "admin:server_state", "delete:servers",  # to find a pod's server, and stop it
            "proxy", "tokens"]))  # to ask a server whether a kernel has worked"""

# The hub's usual token could make pods, so gpuwaste is sent one that the API server does not accept.
TOKEN = {"audience": TOKEN_AUDIENCE, "expirationSeconds": TOKEN_SECONDS, "path": "token"}
LIST_ITEMS: dict[Keys, dict[str, object]] = {
    ("hub", "extraVolumes"): {"name": NAME + "-token", "projected": {"sources": [{"serviceAccountToken": TOKEN}]}},
    ("hub", "extraVolumeMounts"): {"name": NAME + "-token", "mountPath": TOKEN_FOLDER, "readOnly": True},
}


class InstallDecline(Wording):
    INSTALLED = "{path} has gpuwaste's culler already"
    FILES_WOULD_BE_LOST = "with {path}, a notebook has no lasting storage, so stopping it would lose its files"
    LIST_UNSEEN = "setting {name} in {path} could replace a list in a chart that gpuwaste cannot read"
    NOT_A_LIST = "in {path}, {name} is not a plain list"


class InstallCaution(Wording):
    REPLACES_LISTS = (
        "Helm replaces a list whole. If values that gpuwaste cannot read set hub.extraVolumes or "
        "hub.extraVolumeMounts, copy their items in."
    )
    EGRESS_CLOSED = "The hub's network policy closes private addresses, so it needs an egress rule for gpuwaste."
    HAS_ITS_OWN = "The hub's own {name} goes on as before, and knows nothing of Snooze or Keep."


def install_gpu_culler(values: Definition, url: str, is_wrapped: bool) -> Iterator[Change]:
    """Yields the changes that add the culler to a hub, or that bring it up to date.

    `is_wrapped` says that another chart stands between these values and JupyterHub's.
    """
    _require_lasting_storage(values)
    fields: dict[Keys, str] = {
        ("hub", "extraConfig", NAME): SERVICE % {"url": url},
        ("hub", "extraFiles", NAME, "mountPath"): SCRIPT_PATH,
        ("hub", "extraFiles", NAME, "stringData"): SCRIPT,
    }
    changes: list[Change] = []
    for keys, item in LIST_ITEMS.items():
        changes += _add_once(values, keys, item, is_wrapped)
    for keys, text in fields.items():
        if text_at(values.content, *keys).strip() != text:
            changes.append(SetField(values, keys, text))
    if not changes:
        raise DeclinedError(InstallDecline.INSTALLED, path=values.place_of("hub", "extraConfig", NAME)).advising(
            "The hub stops these once their owners have been warned. If no warning comes, look for "
            f"`{NAME}` in the hub's log.",
            "Idle GPU notebooks that are left to the hub's culler",
        )
    yield from changes
    yield from _cautions(values)


def _add_once(values: Definition, keys: Keys, item: dict[str, object], is_wrapped: bool) -> Iterator[Change]:
    """Adds an item to a list that lacks it. Helm replaces a list whole, so one that cannot be seen is not started."""
    present = dig(values.content, *keys)
    facts = {"path": values.place_of(*keys), "name": ".".join(map(str, keys))}
    if present is None and is_wrapped:
        raise DeclinedError(InstallDecline.LIST_UNSEEN, **facts).advising(
            "Write `hub.extraVolumes` and `hub.extraVolumeMounts` in the hub's own values, with the items that it has "
            "now, or as `[]` if it has none. gpuwaste then offers its culler."
        )
    if not present:
        yield SetField(values, keys, [item])
    elif not isinstance(present, list):
        raise DeclinedError(InstallDecline.NOT_A_LIST, **facts)
    elif item["name"] not in [text_at(other, "name") for other in present]:
        yield AddItem(values, keys, item)


def _require_lasting_storage(values: Definition) -> None:
    """Declines where an owner could not be told that their files are kept."""
    storage = dig(values.content, "singleuser", "storage")
    if text_at(storage, "type") == "none" and not _mounts_a_lasting_home(storage):
        path = values.place_of("singleuser", "storage", "type")
        raise DeclinedError(InstallDecline.FILES_WOULD_BE_LOST, path=path).advising(ASK_THE_OWNERS)


def _mounts_a_lasting_home(storage: object) -> bool:
    """Whether a hub's extra mounts put the home folder on a volume that outlasts its pod.

    Any other mount, such as /dev/shm or a shared data set, saves nobody's files.
    """
    home = text_at(storage, "homeMountPath") or CHART_DEFAULT_HOME
    fleeting = set()
    for _, volume in entries(dig(storage, "extraVolumes")):
        if any(kind in mapping_at(volume) for kind in FLEETING_VOLUMES):
            fleeting.add(text_at(volume, "name"))
    for _, mount in entries(dig(storage, "extraVolumeMounts")):
        folder = text_at(mount, "mountPath").rstrip("/")
        if folder and f"{home}/".startswith(f"{folder}/") and text_at(mount, "name") not in fleeting:
            return True
    return False


def _cautions(values: Definition) -> Iterator[Caution]:
    starts_a_list = any(not dig(values.content, *keys) for keys in LIST_ITEMS)
    if starts_a_list and values.unread_layers:
        yield Caution(InstallCaution.REPLACES_LISTS)
    policy = dig(values.content, "hub", "networkPolicy")
    if flag_at(policy, "enabled") is not False and flag_at(policy, "egressAllowRules", "privateIPs") is False:
        yield Caution(InstallCaution.EGRESS_CLOSED)
    if own := own_gpu_culler(values):
        yield Caution(InstallCaution.HAS_ITS_OWN, name=own.name)
