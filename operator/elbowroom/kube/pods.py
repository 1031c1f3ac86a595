"""The cache of pods that have not ended, indexed by owner."""

from elbowroom.api import names
from elbowroom.api.objects import Pod
from elbowroom.kube.cache import Cache, view_of
from elbowroom.kube.client import Cluster


class PodCache(Cache[Pod]):
    def __init__(self, cluster: Cluster) -> None:
        super().__init__(cluster, names.POD, view_of(Pod), fieldSelector="status.phase!=Succeeded,status.phase!=Failed")
        self._by_owner: dict[str, list[Pod]] = {}
        self._indexed = -1

    def owned_by(self, uid: str) -> list[Pod]:
        if self._indexed != self.changes:
            self._by_owner, self._indexed = {}, self.changes
            for pod in self.values():
                for owner in pod.metadata.owner_references:
                    self._by_owner.setdefault(owner.uid, []).append(pod)
        return self._by_owner.get(uid, [])
