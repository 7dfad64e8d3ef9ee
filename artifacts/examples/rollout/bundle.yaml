# A change goes to the canary first. If it does not run there, the canary returns to the last good revision.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: rollout
spec:
  placement:
    clusterSelector: {}
  rollout:
    stages:
      - name: canary
        clusters: [eu-2]
        soak: 2s
      - name: production
        clusterSelector: {}
        maxUnavailable: 1
    progressDeadline: 2m
    onFailure: Rollback
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: 1
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: web
                image: nginx:1.27
