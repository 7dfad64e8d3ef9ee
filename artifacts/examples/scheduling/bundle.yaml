# Two members in different regions. Members that are tainted for a trial may be picked too.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: scheduling
spec:
  placement:
    clusterSelector: {}
    count: 2
    spreadBy: [region]
    tolerations:
      - {key: example.com/trial, operator: Exists}
  resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
      data:
        value: one
