# A Bundle that follows a Git repository, with one kustomize overlay for each region.
#
# Commit the folder deploy to a repository of yours, and put its address below. The fleet's administrator offers it to
# the namespace with an Integration of the type GitRepository, as docs/how-to/deliver-from-git.md shows.
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: greeting
spec:
  placement:
    clusterSelector: {}
  sources:
    - name: app
      url: https://git.example.com/shop/web.git
      ref: {branch: main}
      folders:
        - name: eu
          path: deploy/eu
          clusterSelector:
            matchLabels: {region: eu}
        - name: us
          path: deploy/us
          clusterSelector:
            matchLabels: {region: us}
