"""Clients for the API server, kubelets and Spark drivers, and the caches built on them. It makes no decisions."""
