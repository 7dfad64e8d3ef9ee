# Three environments of one application. dev follows a registry, staging takes by itself what has run well in dev,
# and production takes from staging what a person promotes. See docs/how-to/promote-versions.md.
#
# `make demo` runs these already, with a registry of its own. Elsewhere, put yours in place of registry.example.com,
# and have an Integration offer it to the namespace.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: web-dev
spec:
  placement:
    clusters: [eu-1]
  images:
    - name: registry.example.com/shop/web
      version: ^1.0
  follow:
    interval: 10s
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: web
                image: registry.example.com/shop/web
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: web-staging
spec:
  placement:
    clusters: [eu-2]
  images:
    - name: registry.example.com/shop/web
      version: ^1.0
  promoteFrom:
    name: web-dev
    automatic: true
    soak: 3s # in earnest, some hours
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: web
                image: registry.example.com/shop/web
---
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: web-production
spec:
  placement:
    clusters: [us-1]
  images:
    - name: registry.example.com/shop/web
      version: ^1.0
  promoteFrom:
    name: web-staging
  resources:
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: web
      spec:
        selector:
          matchLabels: {app: web}
        template:
          metadata:
            labels: {app: web}
          spec:
            containers:
              - name: web
                image: registry.example.com/shop/web
