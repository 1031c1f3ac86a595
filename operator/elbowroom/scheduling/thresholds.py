"""The thresholds."""

NOTICEABLE_SLOWDOWN = 1.1

SIGNIFICANT_SLOWDOWN = 1.2

PRESSURE_ON_UTILIZATION = 0.85
PRESSURE_OFF_UTILIZATION = 0.7
SUSTAINED_READINGS = 2
MAX_READING_AGE_SECONDS = 90

MIN_JOBS_PER_COHORT = 8

REPLACEMENT_TIMEOUT_SECONDS = 300.0
EVICTION_TIMEOUT_SECONDS = 60.0

MAX_EVIDENCE_AGE_SECONDS = 30.0
LOSS_DETECTION_SECONDS = 15  # Beside the grace period: to make the eviction, and for the driver to notice the loss.
MIN_SLOWDOWN_SECONDS = 10.0
NODE_SETTLING_SECONDS = 60  # For those who stay to show whether they still suffer.
BUDGET_WINDOW_SECONDS = 600
OUTCOME_RETENTION_SECONDS = 6 * 3600  # For which a move's outcome counts.

RESTART_SECONDS = 30.0  # For the old pod to end, and the new one to start and warm up.
MIGRATION_BYTES_PER_SECOND = 50e6  # Bytes a second. Cautious, since its node is contended.
