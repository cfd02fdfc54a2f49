"""Each command's flags and help. It imports its own module only when it runs, so that --help is instant."""

from pathlib import Path
from typing import Annotated

import typer

from gpuwaste.cli import flags
from gpuwaste.cli.flags import build_app, option

app = typer.Typer(
    help="Find the GPUs on Kubernetes that are held but do nothing, and get them back.",
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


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
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    gpu_price: flags.Price = None,
    format: flags.Format = None,
    at: flags.At = None,
    window: flags.Window = None,
    decider: flags.Decider = None,
    selector: flags.Selector = None,
    config: flags.Config = None,
) -> None:
    """Show who wastes which GPUs, and what it costs."""
    from gpuwaste.cli.waste.scan import run

    run(build_app(context))


@app.command()
def plan(
    context: typer.Context,
    checkout: Annotated[str | None, option("DIR", "The root of a local checkout of the cluster's manifests.")] = None,
    write: Annotated[bool | None, typer.Option("--write", help="Make the edits, besides showing them.")] = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    gpu_price: flags.Price = None,
    at: flags.At = None,
    window: flags.Window = None,
    decider: flags.Decider = None,
    selector: flags.Selector = None,
    config: flags.Config = None,
) -> None:
    """Show the edits as a diff, or make them in a local checkout."""
    from gpuwaste.cli.waste.plan import run

    run(build_app(context))


@app.command()
def serve(
    context: typer.Context,
    repo: flags.Repo = None,
    channel: flags.Channel = None,
    cluster: flags.Cluster = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    gpu_price: flags.Price = None,
    listen: Annotated[str | None, option("HOST:PORT", "Answer /healthz, /readyz and /metrics here.")] = None,
    dry_run: Annotated[bool | None, typer.Option("--dry-run", help="Print cards and diffs, and send nothing.")] = None,
    checkout: Annotated[str | None, option("DIR", "For a dry run with no --repo: a local checkout.")] = None,
    at: Annotated[str | None, option("TIME", "For a dry run: judge this time.  [default: now]")] = None,
    window: flags.Window = None,
    decider: flags.Decider = None,
    selector: flags.Selector = None,
    config: flags.Config = None,
) -> None:
    """Run the Slack bot: post cards, and open pull requests.

    Needs SLACK_BOT_TOKEN, SLACK_APP_TOKEN, REDIS_URL and GITHUB_TOKEN, or a GitHub App, in the environment.
    A dry run needs only to read the repository, and with --checkout no token at all.
    """
    from gpuwaste.cli.bot.serve import run

    bot = build_app(context)
    if at and not bot.settings.dry_run:
        raise typer.BadParameter("it needs --dry-run, since the bot judges only the present.", param_hint="--at")
    run(bot)


@app.command()
def explain(
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAMESPACE/NAME", help="A workload, pod, owner, team, pool or node.")],
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    gpu_price: flags.Price = None,
    at: flags.At = None,
    window: flags.Window = None,
    selector: flags.Selector = None,
    config: flags.Config = None,
) -> None:
    """Say why a workload was or was not flagged."""
    from gpuwaste.cli.waste.explain import run

    run(name, build_app(context))


@app.command()
def doctor(
    context: typer.Context,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    gpu_price: flags.Price = None,
    repo: flags.Repo = None,
    checkout: Annotated[str | None, flags.option("DIR", "A local checkout to find each workload's source in.")] = None,
    channel: flags.Channel = None,
    at: flags.At = None,
    selector: flags.Selector = None,
    config: flags.Config = None,
) -> None:
    """Check the installation, and say how to mend each gap."""
    from gpuwaste.cli.doctor import run

    raise typer.Exit(run(build_app(context)))


@app.command()
def decisions(
    context: typer.Context, format: flags.Format = None, cluster: flags.Cluster = None, config: flags.Config = None
) -> None:
    """List who decided what, when and why. Needs REDIS_URL."""
    from gpuwaste.cli.bot.decisions import run

    run(build_app(context))


@app.command()
def showback(
    context: typer.Context,
    by: Annotated[str | None, option("WHAT", "team, namespace, pool or model.  [default: team]")] = None,
    month: Annotated[str | None, option("YYYY-MM", "A month, from Redis too if REDIS_URL is set.")] = None,
    window: Annotated[str | None, option("LENGTH", "How far back hours are counted.  [default: 7d]")] = None,
    format: flags.Format = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    gpu_price: flags.Price = None,
    at: flags.At = None,
    selector: flags.Selector = None,
    cluster: flags.Cluster = None,
    config: flags.Config = None,
) -> None:
    """Show each team's GPU-hours and dollars."""
    from gpuwaste.cli.fleet.showback import run

    run(build_app(context))


@app.command()
def fit(
    context: typer.Context,
    gpus: Annotated[str | None, option("COUNT", "The GPUs of each pod.  [default: 1, 2, 4 and 8]")] = None,
    cpu: Annotated[str | None, option("CORES", "Its CPU, such as 8 or 500m.")] = None,
    memory: Annotated[str | None, option("SIZE", "Its memory, such as 64Gi.")] = None,
    model: Annotated[str | None, option("NAME", "Its GPU model, such as a100.")] = None,
    pods: Annotated[str | None, option("COUNT", "How many must fit at once.  [default: 1]")] = None,
    resource: Annotated[str | None, option("NAME", "What it asks for.  [default: a whole GPU]")] = None,
    node_selector: Annotated[str | None, option("KEY=VALUE,…", "The labels that its node must have.")] = None,
    tolerate: Annotated[
        str | None, option("KEY,…", "The taints that it tolerates, beside the usual GPU taint.")
    ] = None,
    format: flags.Format = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    gpu_price: flags.Price = None,
    at: flags.At = None,
    selector: flags.Selector = None,
    cluster: flags.Cluster = None,
    config: flags.Config = None,
) -> None:
    """Show how many pods would fit now, and why jobs wait."""
    from gpuwaste.cli.fleet.fit import run

    run(build_app(context))


@app.command()
def alerts(
    context: typer.Context,
    format: flags.Format = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    gpu_price: flags.Price = None,
    at: flags.At = None,
    selector: flags.Selector = None,
    config: flags.Config = None,
) -> None:
    """Check the GPUs for abuse and ill health."""
    from gpuwaste.cli.fleet.alerts import run

    run(build_app(context))


@app.command()
def queue(
    context: typer.Context,
    arrivals_per_hour: Annotated[str | None, option("JOBS", "What if this many one-GPU jobs arrive an hour,")] = None,
    mean_hours: Annotated[str | None, option("HOURS", "run this long on average,")] = None,
    gpus: Annotated[str | None, option("COUNT", "and share this many GPUs? Needs no cluster.")] = None,
    wait_target: Annotated[str | None, option("CHANCE", "The chance of waiting to size for.  [default: 0.1]")] = None,
    format: flags.Format = None,
    prometheus: flags.Prometheus = None,
    kubeconfig: flags.Kubeconfig = None,
    at: flags.At = None,
    window: Annotated[str | None, option("LENGTH", "How far back jobs are counted.  [default: 7d]")] = None,
    selector: flags.Selector = None,
    cluster: flags.Cluster = None,
    config: flags.Config = None,
) -> None:
    """Show a queue's load and waits, and the GPUs that it needs."""
    from gpuwaste.cli.waits.queue import run

    run(build_app(context))


@app.command()
def backtest(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="JOBS.csv", help="A history of jobs, plain or as .gz.")],
    predictions: Annotated[str | None, option("OUT.csv", "Write job_id,probability for each scored job.")] = None,
    from_job: Annotated[str | None, option("ID", "The first job to score.  [default: the last 30%]")] = None,
    format: flags.Format = None,
    config: flags.Config = None,
) -> None:
    """Score the forecast of waits on a history of jobs.

    The columns are job_id, submit_time, start_time, end_time and gpus, and if known gpu_type, pool and queue.
    """
    from gpuwaste.cli.waits.backtest import run

    run(file, build_app(context))


@app.command()
def webhook(
    context: typer.Context,
    tls_cert_file: Annotated[str | None, option("FILE", "Its certificate, read again when it changes.")] = None,
    tls_key_file: Annotated[str | None, option("FILE", "The certificate's key.")] = None,
    listen: Annotated[str | None, option("HOST:PORT", "Answer /validate here.  [default: 127.0.0.1:8443]")] = None,
    enforce: Annotated[bool | None, typer.Option("--enforce", help="Deny low-priority work in a crowded pool.")] = None,
    kubeconfig: Annotated[str | None, option("FILE", "A kubeconfig, unless it runs in a pod.")] = None,
    cluster: flags.Cluster = None,
    config: flags.Config = None,
) -> None:
    """Run the webhook that warns of the wait at kubectl apply.

    With REDIS_URL it forecasts the wait and counts its decisions. It needs no other secret.
    """
    from gpuwaste.cli.waits.webhook import run

    run(build_app(context))


state = typer.Typer(help="Back up what is in Redis, or restore it. Needs REDIS_URL.", rich_markup_mode=None)
app.add_typer(state, name="state")


@state.command("export")
def export(context: typer.Context, cluster: flags.Cluster = None, config: flags.Config = None) -> None:
    """Print a backup, as JSON."""
    from gpuwaste.cli.bot.state import run_export

    run_export(build_app(context))


@state.command("import")
def import_(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A backup, or - for standard input.")],
    cluster: flags.Cluster = None,
    config: flags.Config = None,
) -> None:
    """Add what Redis lacks from a backup."""
    from gpuwaste.cli.bot.state import run_import

    run_import(file, build_app(context))
