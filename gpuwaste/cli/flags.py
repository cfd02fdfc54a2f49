"""The flags that several commands share, and the way from a command's flags to the application."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from gpuwaste.wiring import App

# A command's arguments, which are no settings.
ARGUMENTS = ("name", "file")


def option(metavar: str, help_: str) -> Any:
    """Declares a flag whose value stays text, so that it is checked with the other settings and in the same words."""
    return typer.Option(metavar=metavar, help=help_, show_default=False)


Prometheus = Annotated[str | None, option("URL", "Prometheus, or a store that speaks its API.")]
Kubeconfig = Annotated[str | None, option("FILE", "A kubeconfig, or 'none' to use kube-state-metrics alone.")]
Price = Annotated[str | None, option("USD", "One flat price per GPU-hour, in place of list prices.")]
Selector = Annotated[str | None, option("MATCHERS", 'One cluster of a shared store, such as cluster="prod".')]
Config = Annotated[Path | None, option("FILE", "Settings in YAML. Each is also a GPUWASTE_* variable.")]
At = Annotated[str | None, option("TIME", "Judge this time, such as 2026-01-31T09:00Z.  [default: now]")]
Repo = Annotated[str | None, option("OWNER/NAME", "The GitHub repository that pull requests go to.")]
Channel = Annotated[str | None, option("NAME", "The platform team's Slack channel.")]
Decider = Annotated[str | None, option("WHO", "rules, or claude with ANTHROPIC_API_KEY.  [default: rules]")]
Format = Annotated[str | None, option("FORMAT", "table, json, csv or markdown.  [default: table]")]
Cluster = Annotated[str | None, option("NAME", "The cluster's name, if several share a Redis.")]
Window = Annotated[str | None, option("LENGTH", "How far back waste is counted.  [default: 7d]")]


def build_app(context: typer.Context) -> "App":
    """Loads the settings with a command's flags on top, sets up the logs, and returns the application."""
    from gpuwaste.logs import configure
    from gpuwaste.settings import load, secret_texts
    from gpuwaste.wiring import App

    flags = {key: value for key, value in context.params.items() if key not in ARGUMENTS}
    config = flags.pop("config")
    app = App(load(config and Path(config), flags))
    configure(secret_texts(app.settings, app.secrets))
    return app
