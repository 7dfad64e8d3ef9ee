# A change stays in the canary until its error rate has been low for the whole soak, and is taken back if that is high.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: gates
spec:
  placement:
    clusterSelector: {}
  rollout:
    stages:
      - name: canary
        clusters: [eu-2]
        soak: 5s
        checks:
          - name: errors
            integration: prometheus
            query: |
              sum(rate(http_requests_total{cluster="${{ cluster.name }}", code="500"}[3s]))
                / sum(rate(http_requests_total{cluster="${{ cluster.name }}"}[3s]))
            pass: value < 0.01
            interval: 1s
      - name: production
        clusterSelector: {}
        maxUnavailable: 100%
    onFailure: Rollback
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: web
                image: nginx:1.27
