# Four replicas of web, split 2:1:1, and an autoscaled worker whose bounds are split in the same way.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: replicas
spec:
  placement:
    clusterSelector: {}
  replicas:
    - target: {kind: Deployment}
      weights:
        - {clusters: [eu-1], weight: 2}
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: 4
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: web
                image: nginx:1.27
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: worker
      spec:
        replicas: 4
        selector:
          matchLabels: {app: worker}
        template:
          metadata:
            labels: {app: worker}
          spec:
            containers:
              - name: worker
                image: nginx:1.27
    - apiVersion: autoscaling/v2
      kind: HorizontalPodAutoscaler
      metadata:
        name: worker
      spec:
        scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: worker}
        minReplicas: 4
        maxReplicas: 12
