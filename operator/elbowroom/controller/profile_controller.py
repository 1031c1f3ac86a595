"""Reconciles SparkProfiles: deletes those of jobs that no longer run. Runs are added to a profile in `completion`."""

from elbowroom.api import names
from elbowroom.api.profile import PackedProfile
from elbowroom.controller.context import Context
from elbowroom.controller.workqueue import RESYNC_POLLS, WorkQueue, run_periodically
from elbowroom.kube import store
from elbowroom.kube.client import resource_path
from elbowroom.kube.informer import Key
from elbowroom.kube.serving import run_until_first_exits

PROFILE_RETENTION_SECONDS = 400 * 86400  # Long enough to remember a yearly job.


class ProfileReconciler:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._queue = WorkQueue("profile", self.reconcile, context.clock)

    async def run(self) -> None:
        context = self._context
        context.state.profiles.add_listener(lambda profile, _: self._queue.add((profile.namespace, profile.name)))
        resync = run_periodically("profile", self.resync, context.clock, lambda: RESYNC_POLLS * context.poll_seconds)
        await run_until_first_exits(self._queue.run(), resync)

    async def resync(self) -> None:
        for profile in filter(self._is_expired, self._context.state.profiles.values()):
            self._queue.add((profile.namespace, profile.name))

    async def reconcile(self, key: Key) -> None:
        namespace, name = key
        if (profile := self._context.state.profiles.get(name, namespace)) and self._is_expired(profile):
            await store.delete(self._context.cluster, resource_path(names.SPARK_PROFILE, namespace, name))

    def _is_expired(self, profile: PackedProfile) -> bool:
        age = self._context.clock.now() - profile.updated.timestamp() if profile.updated else 0
        return age > PROFILE_RETENTION_SECONDS and self._context.covers(profile.namespace)
