# In each member, web waits until database is Ready there.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: web
spec:
  placement:
    clusterSelector: {}
  dependsOn:
    - name: database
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
