# A member that calls the hub. `flotilla join edge --agent` makes this, with the agent and its account.
apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata:
  name: edge
  labels: {site: harbour}
spec:
  agent: {}
---
# A cluster of Cluster API, under a name of your own. The server needs --member-source=clusterapi:fleet.
apiVersion: federation.flotilla.dev/v1alpha1
kind: MemberCluster
metadata:
  name: payments
spec:
  source: {kind: Cluster, namespace: fleet, name: payments-prod-7f3a}
  tenants:
    - namespaceSelector:
        matchLabels: {kubernetes.io/metadata.name: payments}
