"""The command line. Each command imports its own module when it runs, so that --help is instant."""

import gc
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from core.model.errors import GpuWasteError
from core.model.words import printable

if TYPE_CHECKING:
    from gpuwaste.settings import Settings

app = typer.Typer(
    help="Find the GPUs on Kubernetes that are held but do nothing, and get them back.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(metavar: str, help_: str) -> Any:
    """Flags stay text here. They are checked with the other settings, in the same words."""
    return typer.Option(metavar=metavar, help=help_, show_default=False)


PrometheusFlag = Annotated[str | None, _option("URL", "Prometheus, or a store that speaks its API.")]
KubeconfigFlag = Annotated[str | None, _option("FILE", "A kubeconfig, or 'none' to use kube-state-metrics alone.")]
PriceFlag = Annotated[str | None, _option("USD", "One flat price per GPU-hour, in place of list prices.")]
SelectorFlag = Annotated[str | None, _option("MATCHERS", 'One cluster of a shared store, such as cluster="prod".')]
ConfigFlag = Annotated[Path | None, _option("FILE", "Settings in YAML. Each is also a GPUWASTE_* variable.")]
AtFlag = Annotated[str | None, _option("TIME", "Judge this time, such as 2026-01-31T09:00Z.  [default: now]")]
RepoFlag = Annotated[str | None, _option("OWNER/NAME", "The GitHub repository that pull requests go to.")]
ChannelFlag = Annotated[str | None, _option("NAME", "The platform team's Slack channel.")]
DeciderFlag = Annotated[str | None, _option("WHO", "rules, or claude with ANTHROPIC_API_KEY.  [default: rules]")]
FormatFlag = Annotated[str | None, _option("FORMAT", "table, json, csv or markdown.  [default: table]")]
ClusterFlag = Annotated[str | None, _option("NAME", "The cluster's name, if several share a Redis.")]
WindowFlag = Annotated[str | None, _option("LENGTH", "How far back waste is counted.  [default: 7d]")]


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        print(f"gpuwaste {version('gpuwaste')}")
        raise typer.Exit


@app.callback()
def options(
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_print_version)] = False,
) -> None:
    pass


@app.command()
def scan(
    context: typer.Context,
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    gpu_price: PriceFlag = None,
    format: FormatFlag = None,
    at: AtFlag = None,
    window: WindowFlag = None,
    decider: DeciderFlag = None,
    selector: SelectorFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Show who wastes which GPUs, and what it costs."""
    from gpuwaste.cli.scan import run

    run(_settings(context))


@app.command()
def plan(
    context: typer.Context,
    checkout: Annotated[str | None, _option("DIR", "The root of a local checkout of the cluster's manifests.")] = None,
    write: Annotated[bool | None, typer.Option("--write", help="Make the edits, besides showing them.")] = None,
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    gpu_price: PriceFlag = None,
    at: AtFlag = None,
    window: WindowFlag = None,
    decider: DeciderFlag = None,
    selector: SelectorFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Show the edits as a diff, or make them in a local checkout."""
    from gpuwaste.cli.plan import run

    run(_settings(context))


@app.command()
def serve(
    context: typer.Context,
    repo: RepoFlag = None,
    channel: ChannelFlag = None,
    cluster: ClusterFlag = None,
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    gpu_price: PriceFlag = None,
    listen: Annotated[str | None, _option("HOST:PORT", "Answer /healthz, /readyz and /metrics here.")] = None,
    dry_run: Annotated[bool | None, typer.Option("--dry-run", help="Print cards and diffs, and send nothing.")] = None,
    window: WindowFlag = None,
    decider: DeciderFlag = None,
    selector: SelectorFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Run the Slack bot: post cards, and open a pull request on Approve.

    Needs SLACK_BOT_TOKEN, SLACK_APP_TOKEN, REDIS_URL and GITHUB_TOKEN, or a GitHub App, in the environment.
    A dry run needs only to read the repository.
    """
    from gpuwaste.cli.serve import run

    run(_settings(context))


@app.command()
def explain(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAMESPACE/NAME", help="A workload, or one of its pods.")],
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    gpu_price: PriceFlag = None,
    at: AtFlag = None,
    window: WindowFlag = None,
    selector: SelectorFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Say why a workload was or was not flagged."""
    from gpuwaste.cli.explain import run

    run(name, _settings(context))


@app.command()
def doctor(
    context: typer.Context,
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    gpu_price: PriceFlag = None,
    repo: RepoFlag = None,
    channel: ChannelFlag = None,
    at: AtFlag = None,
    selector: SelectorFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Check every connection, permission, metric and label, and print how to mend each gap."""
    from gpuwaste.cli.doctor import run

    raise typer.Exit(run(_settings(context)))


@app.command()
def decisions(
    context: typer.Context, format: FormatFlag = None, cluster: ClusterFlag = None, config: ConfigFlag = None
) -> None:
    """List who decided what, when and why. Needs REDIS_URL."""
    from gpuwaste.cli.decisions import run

    run(_settings(context))


@app.command()
def showback(
    context: typer.Context,
    by: Annotated[str | None, _option("WHAT", "team, namespace, pool or model.  [default: team]")] = None,
    month: Annotated[str | None, _option("YYYY-MM", "A month, from Redis too if REDIS_URL is set.")] = None,
    window: Annotated[str | None, _option("LENGTH", "How far back hours are counted.  [default: 7d]")] = None,
    format: FormatFlag = None,
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    gpu_price: PriceFlag = None,
    at: AtFlag = None,
    selector: SelectorFlag = None,
    cluster: ClusterFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Show the GPU bill: the hours available, allocated and active, and whose they were."""
    from gpuwaste.cli.showback import run

    run(_settings(context))


@app.command()
def fit(
    context: typer.Context,
    gpus: Annotated[str | None, _option("COUNT", "The GPUs of each pod.  [default: 1, 2, 4 and 8]")] = None,
    cpu: Annotated[str | None, _option("CORES", "Its CPU, such as 8 or 500m.")] = None,
    memory: Annotated[str | None, _option("SIZE", "Its memory, such as 64Gi.")] = None,
    model: Annotated[str | None, _option("NAME", "Its GPU model, such as a100.")] = None,
    pods: Annotated[str | None, _option("COUNT", "How many must fit at once.  [default: 1]")] = None,
    resource: Annotated[str | None, _option("NAME", "What it asks for.  [default: nvidia.com/gpu]")] = None,
    node_selector: Annotated[str | None, _option("KEY=VALUE,…", "The labels that its node must have.")] = None,
    tolerate: Annotated[str | None, _option("KEY,…", "The taints that it tolerates, beside nvidia.com/gpu.")] = None,
    format: FormatFlag = None,
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    gpu_price: PriceFlag = None,
    at: AtFlag = None,
    selector: SelectorFlag = None,
    cluster: ClusterFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Show how many pods of a size would fit now, and why each waiting job waits."""
    from gpuwaste.cli.fit import run

    run(_settings(context))


@app.command()
def alerts(
    context: typer.Context,
    format: FormatFlag = None,
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    gpu_price: PriceFlag = None,
    at: AtFlag = None,
    selector: SelectorFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Check the GPUs for abuse and ill health."""
    from gpuwaste.cli.alerts import run

    run(_settings(context))


@app.command()
def queue(
    context: typer.Context,
    arrivals_per_hour: Annotated[str | None, _option("JOBS", "What if this many one-GPU jobs arrive an hour,")] = None,
    mean_hours: Annotated[str | None, _option("HOURS", "run this long on average,")] = None,
    gpus: Annotated[str | None, _option("COUNT", "and share this many GPUs? Needs no cluster.")] = None,
    wait_target: Annotated[str | None, _option("CHANCE", "The chance of waiting to size for.  [default: 0.1]")] = None,
    format: FormatFlag = None,
    prometheus: PrometheusFlag = None,
    kubeconfig: KubeconfigFlag = None,
    at: AtFlag = None,
    window: Annotated[str | None, _option("LENGTH", "How far back jobs are counted.  [default: 7d]")] = None,
    selector: SelectorFlag = None,
    cluster: ClusterFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Show a queue's load and waits, and the GPUs that it needs."""
    from gpuwaste.cli.queue import run

    run(_settings(context))


@app.command()
def backtest(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="JOBS.csv", help="A history of jobs, plain or as .gz.")],
    predictions: Annotated[str | None, _option("OUT.csv", "Write job_id,probability for each scored job.")] = None,
    from_job: Annotated[str | None, _option("ID", "The first job to score.  [default: the last 30%]")] = None,
    format: FormatFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Replay a history of jobs, and score the forecast of their waits.

    The columns are job_id, submit_time, start_time, end_time and gpus, and if known gpu_type, pool and queue.
    """
    from gpuwaste.cli.backtest import run

    run(file, _settings(context))


@app.command()
def webhook(
    context: typer.Context,
    tls_cert_file: Annotated[str | None, _option("FILE", "Its certificate, read again when it changes.")] = None,
    tls_key_file: Annotated[str | None, _option("FILE", "The certificate's key.")] = None,
    listen: Annotated[str | None, _option("HOST:PORT", "Answer /validate here.  [default: 127.0.0.1:8443]")] = None,
    enforce: Annotated[bool | None, typer.Option("--enforce", help="Deny low-priority work in a crowded pool.")] = None,
    kubeconfig: Annotated[str | None, _option("FILE", "A kubeconfig, unless it runs in a pod.")] = None,
    cluster: ClusterFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Run the admission webhook, which warns of the wait at kubectl apply.

    With REDIS_URL it forecasts the wait and counts its decisions. It needs no other secret.
    """
    from gpuwaste.cli.webhook import run

    run(_settings(context))


state = typer.Typer(help="Back up what is in Redis, or restore it. Needs REDIS_URL.", rich_markup_mode=None)
app.add_typer(state, name="state")


@state.command("export")
def export(context: typer.Context, cluster: ClusterFlag = None, config: ConfigFlag = None) -> None:
    """Print a backup, as JSON."""
    from gpuwaste.cli.state import run_export

    run_export(_settings(context))


@state.command("import")
def import_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A backup, or - for standard input.")],
    cluster: ClusterFlag = None,
    config: ConfigFlag = None,
) -> None:
    """Add what Redis lacks from a backup."""
    from gpuwaste.cli.state import run_import

    run_import(file, _settings(context))


def _settings(context: typer.Context) -> "Settings":
    from gpuwaste.logs import configure
    from gpuwaste.settings import Secrets, load, secret_texts

    flags = {key: value for key, value in context.params.items() if key not in ("name", "file")}
    config = flags.pop("config")
    settings = load(config and Path(config), flags)
    configure(secret_texts(settings, Secrets()))
    return settings


def main() -> None:
    cast(TextIOWrapper, sys.stdout).reconfigure(encoding="utf-8")
    gc.set_threshold(50_000)  # imports and a scan make many objects and few cycles
    try:
        sys.exit(app(args=sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        _fail(f"{getattr(error, 'format_message', error.__str__)()} See gpuwaste --help.", 2)
    except GpuWasteError as error:
        _fail(str(error), 1)


def _fail(message: str, status: int) -> None:
    print(f"gpuwaste: {printable(message)}", file=sys.stderr)
    sys.exit(status)
