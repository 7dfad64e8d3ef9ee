apiVersion: v2
name: flotilla
description: Keeps Kubernetes objects the way you declared them across many clusters.
type: application
version: 0.3.0
appVersion: v0.3.0
kubeVersion: ">=1.30.0-0"
