"""Small values for the tests of pure code."""

from datetime import UTC, date, datetime

from core.miner.rules.quiet import Quiet
from core.model.reasons import Reason
from core.model.remedies.decisions import Hold
from core.model.remedies.offers import Offer
from core.model.remedies.proposals import Advice, Edit, Proposal
from core.model.waste.findings import DailyUsage, Evidence, Finding, Report, SkippedSubject, Subject, Totals
from core.model.waste.prices import Price

NOW = datetime(2026, 3, 2, 9, 30, tzinfo=UTC)
HOSTILE = "=1+1 <!channel> @here <http://x.test|a> *b* `c` [d](http://x.test) [red]e[/red] | \x1b[31m\n# f"


def finding(name="app", cost=672.0, **more):
    days = tuple(DailyUsage(day=date(2026, 2, day), held=1, busy=0) for day in range(21, 29))
    fields = {
        "kind": "idle",
        "namespace": "ml",
        "name": name,
        "object_kind": "Deployment",
        "node_pool": "a100",
        "team": "vision",
        "gpus": 1,
        "gpu_model": "A100 80GB",
        "wasted_gpu_hours": cost / 4,
        "weekly_cost_usd": cost,
        "weekly_rate_usd": 672,
        "price": Price(usd_per_gpu_hour=4, source="the gpu_price setting"),
        "evidence": Evidence(summary="No GPU work for 7 days", days=days, since=NOW, hours=168),
        "action": "scale_to_zero",
    }
    return Finding(**fields | more)


def hostile_finding():
    return finding(HOSTILE, namespace=HOSTILE, team=HOSTILE, node_pool=HOSTILE, user=HOSTILE, gpu_model=HOSTILE)


def findings_with_notes(count):
    """Each has a note of its own. Only the last has one that must never be left out, and that note comes too."""
    notes = [Reason(Quiet.PARTLY_UNSEEN, hours=hours) for hours in range(1, count + 1)]
    weekly = Reason(Quiet.MAY_BE_WEEKLY)
    findings = [finding(evidence=Evidence(summary="Idle", notes=(note,))) for note in notes]
    return [*findings, finding(evidence=Evidence(summary="Idle", notes=(weekly,), foremost_note=weekly))], str(weekly)


def offer(*findings, **more):
    first = findings[0]
    proposal = Proposal(
        id=f"id-{first.name}"[:16],
        action=first.action,
        target=subject(first),
        teams=(first.team,),
        node_pool=first.node_pool,
        findings=findings,
        advice=Advice(title=f"Scale {first.name} to zero", how="Set `spec.replicas: 0`.", risks=("It stops.",)),
        edits=(
            Edit(
                path=f"apps/{first.name}.yaml", line=7, removed=(f"replicas: 1 # {first.name}",), added=("replicas: 0",)
            ),
        ),
    )
    return Offer(proposal=proposal, card="card", **more)


def subject(of):
    return Subject(namespace=of.namespace, name=of.name, object_kind=of.object_kind)


def hold(of, decision="decision"):
    until = NOW.replace(day=9)
    return Hold(
        subject=subject(of), kind="snooze", by="U1", at=NOW, until=until, decision=decision, proposal="id", card="card"
    )


def report(*findings):
    totals = Totals(
        fleet_gpus=8,
        idle_gpus=len(findings),
        jobs_waiting=0,
        wasted_gpu_hours=168,
        weekly_cost_usd=672,
        weekly_rate_usd=672,
        weekly_cash_usd=0,
    )
    kept = tuple(SkippedSubject(**dict(subject(one)), reason="annotated on the pod") for one in findings[:1])
    return Report(at=NOW, window_hours=168, totals=totals, findings=findings, kept=kept)
