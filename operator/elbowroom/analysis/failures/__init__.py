"""Why a run failed, and what the cluster cost one that did not."""
