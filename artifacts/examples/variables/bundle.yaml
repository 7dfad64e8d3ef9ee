# Values that are computed from each member's name and labels.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: variables
spec:
  placement:
    clusterSelector: {}
  substitute: true
  resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: site
      data:
        host: ${{ cluster.name }}.${{ cluster.labels.region }}.example.com
        zone: ${{ cluster.labels.?zone.orValue("none") }}
        literal: $${{ not an expression }}
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        replicas: '${{ cluster.labels.region == "us" ? 2 : 1 }}'
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: web
                image: nginx:1.27
