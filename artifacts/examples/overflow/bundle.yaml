# Six large replicas fill the members in Europe, and the rest overflow to the others.
# They come back ten minutes after there is room for them.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: overflow
spec:
  placement:
    clusterSelector: {}
    preferences:
      - {name: home, clusterSelector: {matchLabels: {region: eu}}}
      - {name: away, clusterSelector: {matchLabels: {region: us}}}
    failoverAfter: 2m
    failbackAfter: 10m
  replicas:
    - target: {kind: Deployment, name: renderer}
      strategy: Capacity
      rescheduleAfter: 3m
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: renderer
      spec:
        replicas: 6
        selector:
          matchLabels: {app: renderer}
        template:
          metadata:
            labels: {app: renderer}
          spec:
            containers:
              - name: renderer
                image: nginx:1.27
                resources:
                  requests: {cpu: 6}
