# The simulated node has this crash in us-1, and print what SIMULATED_LOG says.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: search
  namespace: default
spec:
  placement:
    clusterSelector: {}
  overrides:
    - name: crash
      clusters: [us-1]
      target: {kind: Deployment}
      patch:
        spec:
          template:
            spec:
              containers:
                - name: search
                  image: example.invalid/crashes:1.8
                  env:
                    - name: SIMULATED_LOG
                      value: |
                        INFO  starting search 1.8
                        INFO  loading the index from index.us.internal:9200
                        FATAL cannot load the index: lookup index.us.internal: no such host
  resources:
    - apiVersion: v1
      kind: Service
      metadata: {name: search}
      spec:
        selector: {app: search}
        ports: [{port: 80}]
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: search}
      spec:
        replicas: 2
        selector:
          matchLabels: {app: search}
        template:
          metadata:
            labels: {app: search}
          spec:
            containers:
              - {name: search, image: "example.com/search:1.8"}
