# A Helm chart with other values in Europe. This packs the folder beside it into the Bundle:
#
#   flotilla apply -f bundle.yaml --chart notes
#
# For a chart in a repository, add repository, chart and version to the entry, and kubectl can apply it too.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: notes
spec:
  placement:
    clusterSelector: {}
  charts:
    - name: notes
      values: {image: "nginx:1.28"}
      memberValues:
        - name: eu
          clusterSelector:
            matchLabels: {region: eu}
          values: {replicas: 2, expose: true}
