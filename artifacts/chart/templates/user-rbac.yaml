{{- /* None of these is aggregated into the host's roles: writing a Bundle acts in other clusters. */}}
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
      - bundles/promote
      - bundles/rebalance
      - bundles/refresh
      - bundles/restore
      - bundles/rollback
      - clusterbundles/approve
      - clusterbundles/preview
      - clusterbundles/promote
      - clusterbundles/rebalance
      - clusterbundles/refresh
      - clusterbundles/restore
      - clusterbundles/rollback
    verbs: [create]
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters, bundles, clusterbundles]
    verbs: [approve, emergency]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/tree, bundles/log, clusterbundles/tree, clusterbundles/log]
    verbs: [get]
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters/proxy]
    verbs: [get, create, update, patch, delete]
---
# These two let a user reach the members whose proxy is on. Each member's own RBAC decides what the user may do there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:proxy
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters]
    verbs: [get, list]
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters/proxy]
    verbs: [get, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:proxy-reader
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters]
    verbs: [get, list]
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters/proxy]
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
    resources: [bundles/preview, bundles/rebalance, bundles/refresh, bundles/rollback]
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
    resources: [bundles/approve, clusterbundles/approve, bundles/preview, clusterbundles/preview]
    verbs: [create]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/tree, clusterbundles/tree]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:promoter
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles, clusterbundles, bundlerevisions, clusterbundlerevisions]
    verbs: [get, list, watch]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/promote, clusterbundles/promote, bundles/preview, clusterbundles/preview]
    verbs: [create]
---
# For the CI job of a repository: it can refresh, wait and make plans, and can change no Bundle.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:ci
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles, clusterbundles, bundlerevisions, clusterbundlerevisions]
    verbs: [get, list, watch]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/refresh, clusterbundles/refresh, bundles/preview, clusterbundles/preview]
    verbs: [create]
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
    resources: [memberclusters, integrations, bundles, clusterbundles, bundlerevisions, clusterbundlerevisions]
    verbs: [get, list, watch]
  # A log can hold anything, so it is not among these.
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/tree, clusterbundles/tree]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:backup
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters, integrations, bundles, clusterbundles, bundlerevisions, clusterbundlerevisions, chartparts]
    verbs: [get, list]
  # Only who may read Secrets is served those in Bundles. The flag --credentials needs the same right.
  - apiGroups: [""]
    resources: [secrets, namespaces]
    verbs: [get]
  # These two say where the server runs, and what the hub is called.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.federation.flotilla.dev]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [flotilla-hub]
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
