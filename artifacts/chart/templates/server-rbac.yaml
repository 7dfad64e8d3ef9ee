apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
  {{- with .Values.serviceAccountAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:server
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  # What any aggregated server needs for admission and for priority and fairness.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources:
      - mutatingadmissionpolicies
      - mutatingadmissionpolicybindings
      - mutatingwebhookconfigurations
      - validatingadmissionpolicies
      - validatingadmissionpolicybindings
      - validatingwebhookconfigurations
    verbs: [list, watch]
  - apiGroups: [flowcontrol.apiserver.k8s.io]
    resources: [flowschemas, prioritylevelconfigurations]
    verbs: [list, watch]
  # To enforce the host's ResourceQuotas on Flotilla's kinds.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas/status]
    verbs: [update]
  {{- if not .Values.tls.secret }}
  # To keep its own caBundle current.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.federation.flotilla.dev]
    verbs: [get, patch, update]
  {{- end }}
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # What fromHost can deliver.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
  {{- range .Values.memberSources }}
  {{- if eq .kind "clusterapi" }}
  - apiGroups: [cluster.x-k8s.io]
    resources: [clusters]
    verbs: [get, list, watch]
  {{- else if eq .kind "clusterprofile" }}
  - apiGroups: [multicluster.x-k8s.io]
    resources: [clusterprofiles]
    verbs: [get, list, watch]
  {{- end }}
  {{- end }}
  {{- range .Values.fromHost }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla:server
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "flotilla:server"}
{{ include "flotilla.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla:auth-delegator
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
{{ include "flotilla.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla:authentication-reader
  namespace: kube-system
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
{{ include "flotilla.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla:server
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  # The members' kubeconfigs, whose tokens it renews, and its serving certificate.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update]
  # To end the tunnel of an agent whose account is deleted.
  - apiGroups: [""]
    resources: [serviceaccounts]
    verbs: [list, watch]
  # RBAC cannot limit create to a name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [flotilla-hub]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [flotilla]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla:server
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "flotilla:server"}
{{ include "flotilla.subjects" . }}
