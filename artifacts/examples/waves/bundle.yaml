# A migration that runs once before its app, whose pods are rolled when their settings change.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: waves
spec:
  placement:
    clusterSelector: {}
  restartOnChange: true
  resources:
    - apiVersion: batch/v1
      kind: Job
      metadata:
        name: migrate
        annotations: {flotilla.dev/wave: "-1", flotilla.dev/run: Once}
      spec:
        template:
          spec:
            restartPolicy: Never
            containers:
              - {name: migrate, image: "nginx:1.27", command: [echo, migrated]}
    - {apiVersion: v1, kind: ConfigMap, metadata: {name: orders}, data: {MODE: fast}}
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: orders
      spec:
        selector:
          matchLabels: {app: orders}
        template:
          metadata:
            labels: {app: orders}
          spec:
            containers:
              - name: app
                image: nginx:1.27
                envFrom:
                  - configMapRef: {name: orders}
