# Lets the group shop-developers of the host reach the members whose proxy is on. Turn that on with
#   kubectl patch membercluster eu-1 --type merge -p '{"spec":{"proxy":{}}}'
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: shop-developers-proxy
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "flotilla:proxy"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: shop-developers}
