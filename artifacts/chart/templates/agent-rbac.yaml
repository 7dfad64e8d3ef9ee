{{- /* The server lets each account into the one tunnel that has its name, so one binding serves all agents. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:agent
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [tunnels/proxy]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla:agent
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "flotilla:agent"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ printf "system:serviceaccounts:%s" .Release.Namespace | quote }}}
