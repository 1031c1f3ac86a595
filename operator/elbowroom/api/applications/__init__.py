"""Reads Kubeflow's and Apache's SparkApplication into one `Application`."""
