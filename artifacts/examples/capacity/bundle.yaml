# Four large replicas, placed where the members have room for them.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: capacity
spec:
  placement:
    clusterSelector: {}
  replicas:
    - target: {kind: Deployment, name: encoder}
      strategy: Capacity
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: encoder
      spec:
        replicas: 4
        selector:
          matchLabels: {app: encoder}
        template:
          metadata:
            labels: {app: encoder}
          spec:
            containers:
              - name: encoder
                image: nginx:1.27
                resources:
                  requests: {memory: 24Gi}
