"""What gRPC's health service answers: NOT_SERVING while the database is away or a job is dead."""

import asyncio
import logging
from collections.abc import Iterable

from grpc_health.v1 import health
from grpc_health.v1.health_pb2 import HealthCheckResponse

from master_service.adapter.service.jobs import Jobs
from master_service.repository.database import Database
from sandward.wire.errors import Refusal

INTERVAL_SECONDS = 2
_DATABASE_SECONDS = 10

logger = logging.getLogger(__name__)


class Health:
    def __init__(self, database: Database, jobs: Jobs, services: Iterable[str]) -> None:
        self.servicer = health.aio.HealthServicer()
        self._database = database
        self._jobs = jobs
        self._services = [health.OVERALL_HEALTH, *services]
        self._problem = ""

    async def look(self) -> None:
        problem = await self._database_problem() or ", ".join(
            f"the job {each!r} is dead" for each in self._jobs.dead()
        )
        if bool(problem) != bool(self._problem):
            logger.warning("health is %s", f"NOT_SERVING: {problem}" if problem else "SERVING again")
            for service in self._services:
                await self.servicer.set(
                    service, HealthCheckResponse.NOT_SERVING if problem else HealthCheckResponse.SERVING
                )
        self._problem = problem

    async def _database_problem(self) -> str:
        try:
            async with asyncio.timeout(_DATABASE_SECONDS):
                await self._database.transact(
                    lambda connection: connection.exec_driver_sql("SELECT 1").scalar()
                )
        except (Refusal, TimeoutError) as error:
            return str(error) or f"the database gave no answer in {_DATABASE_SECONDS} s"
        return ""
