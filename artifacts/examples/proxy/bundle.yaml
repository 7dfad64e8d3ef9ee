# Lets that group edit the namespace shop in every member. A member knows it as flotilla:group:shop-developers.
apiVersion: federation.flotilla.dev/v1alpha1
kind: ClusterBundle
metadata:
  name: shop-developers
spec:
  placement:
    clusterSelector: {}
  resources:
    - apiVersion: rbac.authorization.k8s.io/v1
      kind: RoleBinding
      metadata: {name: shop-developers, namespace: shop}
      roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: edit}
      subjects:
        - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "flotilla:group:shop-developers"}
