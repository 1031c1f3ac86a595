"""The CRD types, slim views of Kubernetes' own kinds, and the SparkApplication adapters."""
