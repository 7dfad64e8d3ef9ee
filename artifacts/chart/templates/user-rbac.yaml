{{- /* None of these is aggregated into the host's roles: writing a Bundle acts in other clusters, and reading one shows its inline Secrets. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:admin
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters, integrations, bundles, clusterbundles, bundlerevisions, clusterbundlerevisions, chartparts]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters/status, integrations/status, bundles/status, clusterbundles/status]
    verbs: [get, update, patch]
  - apiGroups: [federation.flotilla.dev]
    resources:
      - bundles/approve
      - bundles/preview
      - bundles/restore
      - bundles/rollback
      - clusterbundles/approve
      - clusterbundles/preview
      - clusterbundles/restore
      - clusterbundles/rollback
    verbs: [create]
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters, bundles, clusterbundles]
    verbs: [approve, emergency]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/tree, bundles/log, clusterbundles/tree, clusterbundles/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:tenant
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundlerevisions]
    verbs: [get, list, watch]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/preview, bundles/rollback]
    verbs: [create]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/tree, bundles/log]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:approver
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles, clusterbundles, bundlerevisions, clusterbundlerevisions]
    verbs: [get, list, watch]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/approve, clusterbundles/approve]
    verbs: [create]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/tree, clusterbundles/tree]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:member-approver
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters]
    verbs: [get, list, watch, approve]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:emergency
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters, bundles, clusterbundles]
    verbs: [emergency]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:viewer
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters, integrations, bundles, clusterbundles, bundlerevisions, clusterbundlerevisions, chartparts]
    verbs: [get, list, watch]
  # A log can hold anything, so it is not among these.
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/tree, clusterbundles/tree]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:metrics-reader
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
