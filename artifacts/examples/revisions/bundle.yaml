# Keeps the two revisions before the latest, for `flotilla history` and `flotilla rollback`.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: revisions
spec:
  placement:
    clusterSelector: {}
  revisionHistoryLimit: 2
  resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
      data:
        value: one
