"""The simulated weeks before the demo, as a backup to import, so that its digest has a trend and a saving."""

from datetime import UTC, datetime, timedelta

from sandbox.loopback import Json

# Dollars wasted in each earlier week, the latest first.
WASTED = [9840, 10410, 10120, 11630, 12480, 12050, 13270]
FREED = {"observed_hours": 24, "freed_gpu_hours": 24, "freed_usd": 82.32}


def backup() -> Json:
    now = datetime.now(UTC)
    weeks = {now - timedelta(weeks=ago): usd for ago, usd in enumerate(WASTED, start=1)}
    days = {f"{at:%F}": {"first_at": f"{at}", "at": f"{at}", "weekly_cost_usd": usd} for at, usd in weeks.items()}
    about = {"title": "Scale asr-preview to zero", "workloads": ["speech/asr-preview"], "teams": ["speech"], "why": ""}
    deed = dict.fromkeys(["who", "who_name", "until", "pull_url", *FREED]) | about
    deeds = {
        what: deed | {"what": what, "at": f"{now - timedelta(days=ago)}"} | more
        for what, ago, more in (("approved", 6.9, {}), ("merged", 6.8, {}), ("measured", 5.8, FREED))
    }
    return {"version": 1, "cluster": "default", "tables": {"days": days, "deeds": deeds}}
