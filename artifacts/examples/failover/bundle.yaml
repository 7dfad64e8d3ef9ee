# One copy in Europe, which moves if its member is unreachable for five minutes, or is drained.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: failover
spec:
  placement:
    clusterSelector:
      matchLabels: {region: eu}
    count: 1
    failoverAfter: 5m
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
