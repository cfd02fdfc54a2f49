"""Finds services that keep replicas for their peak all week. The waste is what an autoscaler would have freed."""

import math

import numpy as np

from core.miner.autoscaling.search import PolicySearch
from core.miner.waste import Waste
from core.model.base import DAY, HOUR, WEEK, replace
from core.model.cluster.demand import DEMAND_STEP, Demand
from core.model.cluster.history import Values
from core.model.cluster.inventory import Workload
from core.model.cluster.kinds import Scaler
from core.model.reasons import Reason, Wording
from core.model.waste.findings import FindingKind
from core.model.waste.replay import Boldness, Replay, Route

ASSUMED_STARTUP_SECONDS = 300
# A week of history with a few gaps in it still shows each day's demand.
LEAST_OBSERVED = 0.9
# A healthy server queues now and then, while a long prompt is read.
SHORT_OF_CAPACITY = 0.02
# Less is not worth the risk of any autoscaler.
LEAST_SAVING = 0.1
# With no autoscaler to add replicas, the highest peak must leave half of them unused.
FIXED_LOAD = 0.5


class NoReplay(Wording):
    """Why no autoscaler is proposed for a service whose demand is known."""

    TOO_NEW = "its demand has been seen for {hours:duration}, and a week is needed"
    ALREADY_SHORT = "it is short of capacity already: requests were waiting for {share:percent} of the week"
    SHORT_NOW = "it is short of capacity already: requests have been waiting for most of the last hour"
    HELD_BY_BUDGET = "its disruption budget leaves no room for fewer replicas"
    PODS_PENDING = "it is short of capacity already: some of its pods are waiting for GPUs"
    ALREADY_TUNED = "its autoscaler has triggers of its own, and its minimum is as low as it may be"
    REQUESTS_UNSEEN = "its own autoscaler follows requests, and no model server's metrics show those"
    LITTLE_TO_SAVE = "an autoscaler that keeps up with its demand would free only {share:percent}"


class Overprovisioned(Wording):
    SUMMARY = "Sized for its peak: {replicas:count replica} for a mean demand of {demand:number}"
    NEEDS_KEDA = "Installing KEDA would let an autoscaler free {share:percent} of its GPU-hours."


def replay_for(service: Workload, demand: Demand, has_keda: bool, boldness: Boldness) -> Replay | Reason:
    """Chooses a policy for a service, or says why it should have none."""
    if obstacle := _obstacle(service, demand):
        return obstacle
    demand = _against_todays_count(service, demand)
    route = _route(service, has_keda)
    search = _search(service, demand, route)
    chosen = search.best(boldness)

    enough_for_good = max(search.minimums[0], math.ceil(np.nanmax(demand.replicas_needed) / FIXED_LOAD))
    if route is Route.NEEDS_KEDA and enough_for_good < search.minimums[-1]:
        route = Route.FIXED
        chosen = search.fixed(enough_for_good)

    outcome = search.outcome(chosen)
    if outcome.saved_share < LEAST_SAVING:
        return Reason(NoReplay.LITTLE_TO_SAVE, share=outcome.saved_share)
    return Replay(
        route=route,
        chosen=outcome,
        boldness=boldness,
        alternatives={other: search.outcome(search.best(other)) for other in Boldness},
        server=demand.server,
        signals=demand.signals,
        replicas_today=_replicas_today(service, demand),
        history_days=round(_observed_seconds(demand.replicas_needed) / DAY, 1),
        policies_tried=len(search.trials),
        startup_seconds=search.startup_seconds,
        startup_was_measured=service.scaling.startup_seconds is not None,
        queued_share=round(_weekly_mean(demand.queued), 4),
        chart=search.chart(chosen),
    )


def waste_of(service: Workload, demand: Demand, replay: Replay) -> Waste:
    """Returns the GPU-hours that a service held, of which the replay says what share was not needed."""
    demand = _against_todays_count(service, demand)
    replicas = _weekly_mean(demand.replicas)
    gpus_each = service.gpus / demand.replicas_now
    needs_keda = Reason(Overprovisioned.NEEDS_KEDA, share=replay.chosen.saved_share)
    note = needs_keda if replay.route is Route.NEEDS_KEDA else None
    return Waste(
        kind=FindingKind.UNDERUTILIZED,
        summary=Reason(Overprovisioned.SUMMARY, replicas=replicas, demand=_weekly_mean(demand.replicas_needed)),
        notes=(note,) if note else (),
        foremost_note=note,
        # Under an autoscaler, the week's mean says more of next week than the count of this moment.
        gpus_by_node={node: gpus * replicas / demand.replicas_now for node, gpus in service.gpus_by_node.items()},
        gpu_hours=np.nan_to_num(demand.replicas) * gpus_each * demand.buckets.hours,
        does_nothing=False,
        freeable=replay.chosen.saved_share,
        replay=replay,
    )


def _obstacle(service: Workload, demand: Demand) -> Reason | None:
    observed = ~np.isnan(demand.replicas_needed)
    first_seen = demand.buckets.starts[np.argmax(observed)]
    reaches_back_a_week = demand.buckets.ends[-1] - first_seen >= WEEK - HOUR
    seconds = _observed_seconds(_last_week(demand.replicas_needed))
    if not reaches_back_a_week or seconds < LEAST_OBSERVED * WEEK:
        return Reason(NoReplay.TOO_NEW, hours=seconds / HOUR)
    if service.pending_pods:
        return Reason(NoReplay.PODS_PENDING)
    queued_share = _weekly_mean(demand.queued)
    if queued_share > SHORT_OF_CAPACITY:
        return Reason(NoReplay.ALREADY_SHORT, share=queued_share)
    if np.nansum(demand.queued[-HOUR // DEMAND_STEP :]) * DEMAND_STEP > HOUR / 2:
        return Reason(NoReplay.SHORT_NOW)
    if service.kind_traits.scaler is Scaler.OWN and not demand.server:
        return Reason(NoReplay.REQUESTS_UNSEEN)
    existing = service.scaling.autoscaler
    if existing and existing.follows_load and existing.minimum <= service.scaling.fewest_replicas:
        return Reason(NoReplay.ALREADY_TUNED)
    if service.scaling.fewest_replicas >= max(2, _replicas_today(service, demand)):
        return Reason(NoReplay.HELD_BY_BUDGET)
    return None


def _route(service: Workload, has_keda: bool) -> Route:
    existing = service.scaling.autoscaler
    if service.kind_traits.scaler is Scaler.OWN:
        return Route.OWN
    if service.wakes_on_request or (existing and existing.follows_load and not existing.is_keda):
        return Route.MINIMUM
    if not has_keda:
        return Route.NEEDS_KEDA
    return Route.KSERVE if service.kind_traits.scaler is Scaler.KSERVE else Route.KEDA


def _search(service: Workload, demand: Demand, route: Route) -> PolicySearch:
    """Sets the bounds of a search. An autoscaler that exists never gets a higher minimum or a lower maximum."""
    scaling = service.scaling
    existing = scaling.autoscaler
    highest_minimum = existing.minimum if existing else _replicas_today(service, demand)
    search = PolicySearch(
        demand,
        minimums=range(min(scaling.fewest_replicas, highest_minimum), highest_minimum + 1),
        maximum=existing.maximum if existing else _replicas_today(service, demand),
        startup_seconds=round(scaling.startup_seconds or ASSUMED_STARTUP_SECONDS),
        takes_floors=route in (Route.KEDA, Route.NEEDS_KEDA),
        remembers_peaks=route in (Route.KEDA, Route.NEEDS_KEDA, Route.KSERVE),
        # An autoscaler that takes none of our queries cannot be counted on to see the KV cache.
        follows_every_signal=route not in (Route.OWN, Route.MINIMUM),
    )
    if existing and (existing.follows_load or route not in (Route.KEDA, Route.KSERVE)):
        # Its triggers stay, and would raise the count again wherever they did.
        return replace(search, kept_replicas=np.where(demand.replicas > existing.minimum, demand.replicas, 0))
    return search


def _against_todays_count(service: Workload, demand: Demand) -> Demand:
    """Leaves out the replicas that someone has since removed by hand, since no policy can save those again."""
    return replace(demand, replicas=np.minimum(demand.replicas, _replicas_today(service, demand)))


def _replicas_today(service: Workload, demand: Demand) -> int:
    """Returns a service's count. If it varies by itself, that is the most that it has needed in the week."""
    existing = service.scaling.autoscaler
    if not existing and service.kind_traits.scaler is not Scaler.OWN:
        if not service.scaling.is_rolling_out:
            return demand.replicas_now
        return min(demand.replicas_now, round(np.nanmedian(demand.replicas[-DAY // DEMAND_STEP :])))
    most = max(demand.replicas_now, round(np.nanmax(_last_week(demand.replicas))))
    # A rollout adds a replica for a while.
    return min(most, existing.maximum) if existing else most


def _last_week(values: Values) -> Values:
    return values[-WEEK // DEMAND_STEP :]


def _weekly_mean(values: Values) -> float:
    week = _last_week(values)
    observed = week[~np.isnan(week)]
    return float(observed.mean()) if len(observed) else 0


def _observed_seconds(values: Values) -> int:
    return int((~np.isnan(values)).sum()) * DEMAND_STEP
