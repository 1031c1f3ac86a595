"""Predicts, places, moves and explains Spark jobs on Kubernetes.

The command, its JSON and the Kubernetes resources are the public interface. These modules are internal.
"""
