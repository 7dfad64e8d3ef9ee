apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata:
  name: eu-1
  labels: {region: eu}
  uid: 00000000-0000-0000-0000-000000000001
  creationTimestamp: "2026-01-01T00:00:00Z"
spec:
  kubeconfigSecretRef: {name: eu-1, key: config}
  taints: [{key: edge, value: "true", effect: NoExecute}]
  paused: true
  deletionPolicy: Delete
  tenants: [{namespaceSelector: {}, serviceAccountName: deployer}]
status:
  conditions:
  - {type: Ready, status: "True", reason: Connected, message: "", lastTransitionTime: "2026-01-01T00:01:00Z"}
  id: 00000000-0000-0000-0000-000000000002
  kubernetesVersion: v1.34.3
  nodes: 3
  allocatable: {cpu: 1500m, memory: 64Gi}
