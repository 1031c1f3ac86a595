"""All talk with the cluster."""
