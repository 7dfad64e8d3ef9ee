apiVersion: federation.flotilla.dev/v1alpha1
kind: Integration
metadata:
  name: charts
  uid: 00000000-0000-0000-0000-000000000001
  creationTimestamp: "2026-01-01T00:00:00Z"
spec:
  type: ChartRepository
  url: oci://registry.example.com/team
  plainHTTP: true
  secretRef: {name: registry}
  namespaceSelector: {}
status:
  conditions:
  - {type: Ready, status: "True", reason: Succeeded, message: "", lastTransitionTime: "2026-01-01T00:01:00Z"}
