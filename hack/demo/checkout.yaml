# The demo takes one revision through, and leaves the next waiting for its approval.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: checkout
spec:
  placement:
    clusterSelector: {}
  rollout:
    stages:
      - {name: canary, clusters: [eu-1], soak: 2s}
      - {name: production, clusterSelector: {}, approval: true, maxUnavailable: 1}
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: checkout}
      spec:
        replicas: 2
        selector:
          matchLabels: {app: checkout}
        template:
          metadata:
            labels: {app: checkout}
          spec:
            containers:
              - {name: checkout, image: "example.com/checkout:2.3"}
