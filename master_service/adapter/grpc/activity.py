"""ActivityService."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from google.protobuf.duration_pb2 import Duration

from master_service.adapter.grpc.callers import Callers
from master_service.adapter.grpc.messages import timestamp
from master_service.domain.activity import INTERVALS
from master_service.domain.roles import Permission
from master_service.usecase.ports import Clock
from master_service.usecase.ports.stores import ActivityStore
from sandward.master.v1 import activity_pb2 as pb
from sandward.wire import fields
from sandward.wire.errors import field_refusal
from sandward.wire.serving import Context

_DAY_SECONDS = 24 * 3600


@dataclass(frozen=True)
class ActivityServicer:
    callers: Callers
    store: ActivityStore
    clock: Clock

    async def GetActivity(self, request: pb.GetActivityRequest, context: Context) -> pb.Activity:
        caller = await self.callers.of(context, Permission.READ)
        period = fields.seconds("period", request.period) or _DAY_SECONDS
        if not 60 <= period <= 31 * _DAY_SECONDS:
            raise field_refusal("period", "must be from a minute to 31 days")
        found = await self.store.intervals(caller.tenant, self.clock() - period, period / INTERVALS)
        return pb.Activity(
            intervals=[
                pb.ActivityInterval(
                    start_time=timestamp(each.start_time),
                    sandboxes=each.sandboxes,
                    tickets=each.tickets,
                    tasks=each.tasks,
                    median_time_to_decision=_median(each.times_to_decision),
                )
                for each in found
            ],
            median_time_to_decision=_median([time for each in found for time in each.times_to_decision]),
        )


def _median(seconds: Sequence[float]) -> Duration | None:
    if not seconds:
        return None
    median = Duration()
    median.FromMilliseconds(round(1000 * statistics.median(seconds)))
    return median
