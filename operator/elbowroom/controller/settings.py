"""What the controller is told on its command line."""

from msgspec import Struct

from elbowroom.kube.kubelets import Access


class Settings(Struct, frozen=True, kw_only=True):
    namespace: str  # Elbowroom's own.
    host: str | None
    port: int
    access: Access
    poll_seconds: float
    excluded: frozenset[str]
    watched: frozenset[str]  # Empty for all.
    identity: str
    lease_seconds: int
    webhook_host: str | None  # Where the controller makes the certificate.
    certificate_seconds: float

    def covers(self, namespace: str) -> bool:
        is_left_out = namespace == self.namespace or namespace in self.excluded
        return not is_left_out and (namespace in self.watched or not self.watched)
