apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: database
spec:
  placement:
    clusterSelector: {}
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: database
      spec:
        replicas: 1
        selector:
          matchLabels: {app: database}
        template:
          metadata:
            labels: {app: database}
          spec:
            containers:
              - name: database
                image: redis:7.4
