# A shop on every member, with a registry for each region. The frontend is split 2:1:1, and the
# share of a member that stays unreachable moves to the others. Everything else is duplicated.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: regions
spec:
  placement:
    clusterSelector: {}
    failoverAfter: 5m
  substitute: true
  replicas:
    - target: {kind: Deployment, name: frontend}
      weights:
        - {clusters: [eu-1], weight: 2}
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: frontend
      spec:
        replicas: 12
        selector:
          matchLabels: {app: frontend}
        template:
          metadata:
            labels: {app: frontend}
          spec:
            containers:
              - name: frontend
                image: ${{ cluster.labels.region }}.example.com/shop/frontend:1.0
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: cart
      spec:
        replicas: 1
        selector:
          matchLabels: {app: cart}
        template:
          metadata:
            labels: {app: cart}
          spec:
            containers:
              - name: cart
                image: ${{ cluster.labels.region }}.example.com/shop/cart:1.0
    - apiVersion: v1
      kind: Service
      metadata:
        name: frontend
      spec:
        selector: {app: frontend}
        ports:
          - port: 80
