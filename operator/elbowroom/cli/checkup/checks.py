"""Every check, in the order in which to mend them."""

from elbowroom.cli.checkup.evidence import check_drivers, check_event_logs, check_node_statistics
from elbowroom.cli.checkup.kinds import check_crds, check_spark_operator
from elbowroom.cli.checkup.parts import check_controller, check_pause, check_policies, check_webhook

CHECKS = {
    "crds": check_crds,
    "spark-operator": check_spark_operator,
    "controller": check_controller,
    "webhook": check_webhook,
    "pause": check_pause,
    "policies": check_policies,
    "event-logs": check_event_logs,
    "node-statistics": check_node_statistics,
    "drivers": check_drivers,
}
