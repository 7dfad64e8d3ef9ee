# One app that differs by member, with a patch of each type.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: overrides
spec:
  placement:
    clusterSelector: {}
  overrides:
    - name: eu-mirror
      clusterSelector:
        matchLabels: {region: eu}
      target: {group: apps, kind: Deployment, name: web}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: web
                  image: eu.example.com/nginx:1.27
    - name: eu-currency
      clusterSelector:
        matchLabels: {region: eu}
      target: {kind: ConfigMap}
      type: Merge
      patch:
        data: {currency: EUR}
    # Overrides apply in order, so this one has the last word in eu-2.
    - name: zurich
      clusters: [eu-2]
      target: {kind: ConfigMap}
      type: JSON
      patch:
        - {op: replace, path: /data/currency, value: CHF}
  resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: settings
      data:
        currency: USD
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
