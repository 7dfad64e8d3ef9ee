apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata: {name: edge}
spec: {agent: {}}
