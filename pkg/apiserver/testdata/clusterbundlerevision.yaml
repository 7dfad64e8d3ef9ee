apiVersion: federation.flotilla.dev/v1alpha1
kind: ClusterBundleRevision
metadata:
  name: base-1
  labels: {flotilla.dev/bundle: base}
  uid: 00000000-0000-0000-0000-000000000001
  creationTimestamp: "2026-01-01T00:00:00Z"
revision: 1
content:
  defaultNamespace: shop
  resources:
  - {apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {replicas: 4}}
  fromHost:
  - {apiVersion: v1, kind: Secret, namespace: shop, name: tls}
  - {apiVersion: v1, kind: ConfigMap, labelSelector: {matchLabels: {app: web}}}
  overrides:
  - name: eu
    clusterSelector: {matchLabels: {region: eu}}
    target: {group: apps, kind: Deployment, namespace: shop, name: web}
    type: Merge
    patch: {spec: {paused: null}}
  substitute: true
  health: [{group: apps, kind: Deployment, healthy: has(object.status), failed: "false"}]
