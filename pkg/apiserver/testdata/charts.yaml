apiVersion: federation.flotilla.dev/v1alpha1
kind: ClusterBundle
metadata:
  name: charts
  uid: 00000000-0000-0000-0000-000000000001
  creationTimestamp: "2026-01-01T00:00:00Z"
spec:
  placement: {clusterSelector: {}}
  restartOnChange: true
  charts:
  - name: web
    repository: oci://registry.example.com/team
    chart: web
    version: 1.0.0
    digest: sha256:0eb3e36bfb24dcd9bb1d1bece1531216b59539a8fde17ee80224af0653c92aa3
    namespace: shop
    values: {a: 1, b: null}
    valuesFrom: [{path: c.d, secret: db, key: password}]
    memberValues: [{name: eu, clusters: [eu-1], values: {a: 2}}]
    skipSchemaValidation: true
    lookupNamespaces: [other]
    reseed: one
  - {name: packed, archive: YXJjaGl2ZQ==}
status:
  revision: 2
  inventory: {record: true}
  chartPins:
  - {repository: "oci://registry.example.com/team", chart: web, version: 1.0.0, digest: "sha256:0eb3e36bfb24dcd9bb1d1bece1531216b59539a8fde17ee80224af0653c92aa3", bytes: 7, firstRevision: 1, lastRevision: 2}
