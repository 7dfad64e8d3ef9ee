# One Bundle that differs by member in three ways. It needs a chart repository of yours,
# and a Secret in the host for each member:
#
#   for member in eu-1 eu-2 us-1; do
#     kubectl create secret generic db-$member --from-literal=password=$(openssl rand -hex 16)
#   done
apiVersion: federation.flotilla.dev/v1alpha1
kind: Bundle
metadata:
  name: shop
spec:
  placement:
    clusters: [eu-1, eu-2, us-1]
  # Each member gets its own Secret, under the name db.
  fromHost:
    - {apiVersion: v1, kind: Secret, name: "db-${{ cluster.name }}", as: db}
  charts:
    - name: shop
      repository: https://charts.example.com
      chart: shop
      version: 2.1.0
      # eu-2 stays on an older version.
      memberValues:
        - {name: old, clusters: [eu-2], version: 2.0.4}
  # us-1 goes without one of the chart's objects.
  overrides:
    - name: no-budget
      clusters: [us-1]
      target: {kind: PodDisruptionBudget}
      type: Omit
