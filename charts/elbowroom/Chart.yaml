apiVersion: v2
name: elbowroom
description: Predicts, places, moves and explains Spark jobs on Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
