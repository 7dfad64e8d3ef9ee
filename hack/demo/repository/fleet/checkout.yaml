# Each commit to apps/checkout goes to the canary first, and then waits for an approval.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: checkout
  namespace: default
spec:
  placement:
    clusterSelector: {}
  rollout:
    stages:
      - {name: canary, clusters: [eu-1], soak: 2s}
      - {name: production, clusterSelector: {}, approval: true, maxUnavailable: 1}
  sources:
    - name: apps
      url: https://git.example.com/demo.git
      interval: 10s
      folders:
        - {name: checkout, path: apps/checkout}
