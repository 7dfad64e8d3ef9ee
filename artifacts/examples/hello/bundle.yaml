# A small web app for every member, with another greeting in Europe.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: hello
spec:
  placement:
    clusterSelector: {}
  overrides:
    - name: eu-greeting
      clusterSelector:
        matchLabels: {region: eu}
      target: {kind: ConfigMap, name: hello}
      patch:
        data:
          index.html: Hello, Europe!
  resources:
    - apiVersion: v1
      kind: ConfigMap
      metadata:
        name: hello
      data:
        index.html: Hello, world!
    - apiVersion: apps/v1
      kind: Deployment
      metadata:
        name: hello
      spec:
        replicas: 2
        selector:
          matchLabels: {app: hello}
        template:
          metadata:
            labels: {app: hello}
          spec:
            containers:
              - name: web
                image: nginx:1.27
                ports:
                  - {name: http, containerPort: 80}
                volumeMounts:
                  - {name: site, mountPath: /usr/share/nginx/html}
            volumes:
              - name: site
                configMap: {name: hello}
    - apiVersion: v1
      kind: Service
      metadata:
        name: hello
      spec:
        selector: {app: hello}
        ports:
          - {port: 80, targetPort: http}
