"""Why a run failed, and what the failures that it survived cost it."""
