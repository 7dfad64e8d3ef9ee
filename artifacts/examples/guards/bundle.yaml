# A Bundle that a wrong file cannot empty, and that notices what people add by hand.
apiVersion: federation.flotilla.dev/v1alpha1
kind: ClusterBundle
metadata:
  name: guards
spec:
  defaultNamespace: guards
  placement:
    clusterSelector: {}
  # An edit that drops both ConfigMaps waits for: flotilla approve guards --prunes
  maxPrunes: "25%"
  drift:
    # A key that kubectl or Helm adds to either makes its member Drifted.
    undeclared: {mode: Report}
  resources:
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: prices}, data: {currency: EUR}}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: stock}, data: {unit: piece}}
