"""The simulated weeks before the demo, as a backup to import, so that its digest has a trend and a saving."""

from datetime import UTC, datetime, timedelta

from sandbox.loopback import Json

# Dollars wasted in each earlier week, the latest first.
WASTED = [9840, 10410, 10120, 11630, 12480, 12050, 13270]
FREED = {"observed_hours": 24, "freed_gpu_hours": 24, "freed_usd": 82.32}


def backup() -> Json:
    """Returns a backup for `gpuwaste state import`: earlier weeks' waste, and one change with a measured saving."""
    now = datetime.now(UTC)
    days = {}
    for weeks_ago, usd in enumerate(WASTED, start=1):
        at = now - timedelta(weeks=weeks_ago)
        days[f"{at:%F}"] = {"first_at": f"{at}", "at": f"{at}", "weekly_cost_usd": usd}
    about = {"title": "Scale asr-preview to zero", "workloads": ["speech/asr-preview"], "teams": ["speech"], "why": ""}
    common = dict.fromkeys(["who", "who_name", "until", "pull_url", *FREED]) | about
    events = {}
    for what, days_ago, more in (("approved", 6.9, {}), ("merged", 6.8, {}), ("measured", 5.8, FREED)):
        events[what] = common | {"what": what, "at": f"{now - timedelta(days=days_ago)}"} | more
    return {"version": 1, "cluster": "default", "tables": {"days": days, "deeds": events}}
