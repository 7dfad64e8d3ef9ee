apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata: {name: eu-1}
spec: {source: {kind: Cluster, namespace: fleet, name: eu-1}}
