# Rendered from artifacts/chart by "make generate". DO NOT EDIT.
---
# Source: flotilla/templates/namespace.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: "flotilla-system"
  labels:
    app.kubernetes.io/name: flotilla
    pod-security.kubernetes.io/enforce: restricted

---
# Source: flotilla/templates/server-rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: flotilla
  namespace: "flotilla-system"
  labels:
    app.kubernetes.io/name: flotilla
---
# Source: flotilla/templates/volume.yaml
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: flotilla
  namespace: "flotilla-system"
  labels:
    app.kubernetes.io/name: flotilla
  annotations:
    # It holds every Bundle, so it outlives the release.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: "8Gi"

---
# Source: flotilla/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:agent
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [tunnels/proxy]
    verbs: [create]
---
# Source: flotilla/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:server
  labels:
    app.kubernetes.io/name: flotilla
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
  # To keep its own caBundle current.
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1alpha1.federation.flotilla.dev]
    verbs: [get, patch, update]
  - apiGroups: ["", events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # What fromHost can deliver.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, list, watch]
---
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:admin
  labels:
    app.kubernetes.io/name: flotilla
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
# Source: flotilla/templates/user-rbac.yaml
# These two let a user reach the members whose proxy is on. Each member's own RBAC decides what the user may do there.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:proxy
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters]
    verbs: [get, list]
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters/proxy]
    verbs: [get, create, update, patch, delete]
---
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:proxy-reader
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters]
    verbs: [get, list]
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters/proxy]
    verbs: [get]
---
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:tenant
  labels:
    app.kubernetes.io/name: flotilla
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
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:approver
  labels:
    app.kubernetes.io/name: flotilla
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
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:promoter
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles, clusterbundles, bundlerevisions, clusterbundlerevisions]
    verbs: [get, list, watch]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/promote, clusterbundles/promote, bundles/preview, clusterbundles/preview]
    verbs: [create]
---
# Source: flotilla/templates/user-rbac.yaml
# For the CI job of a repository: it can refresh, wait and make plans, and can change no Bundle.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:ci
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles, clusterbundles, bundlerevisions, clusterbundlerevisions]
    verbs: [get, list, watch]
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/refresh, clusterbundles/refresh, bundles/preview, clusterbundles/preview]
    verbs: [create]
---
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:member-approver
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters]
    verbs: [get, list, watch, approve]
---
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:emergency
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters, bundles, clusterbundles]
    verbs: [emergency]
---
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:viewer
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - apiGroups: [federation.flotilla.dev]
    resources: [memberclusters, integrations, bundles, clusterbundles, bundlerevisions, clusterbundlerevisions]
    verbs: [get, list, watch]
  # A log can hold anything, so it is not among these.
  - apiGroups: [federation.flotilla.dev]
    resources: [bundles/tree, clusterbundles/tree]
    verbs: [get]
---
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:backup
  labels:
    app.kubernetes.io/name: flotilla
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
# Source: flotilla/templates/user-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: flotilla:metrics-reader
  labels:
    app.kubernetes.io/name: flotilla
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]

---
# Source: flotilla/templates/agent-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla:agent
  labels:
    app.kubernetes.io/name: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "flotilla:agent"}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:serviceaccounts:flotilla-system"}

---
# Source: flotilla/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla:server
  labels:
    app.kubernetes.io/name: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "flotilla:server"}
subjects:
  - kind: ServiceAccount
    name: flotilla
    namespace: "flotilla-system"
---
# Source: flotilla/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: flotilla:auth-delegator
  labels:
    app.kubernetes.io/name: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - kind: ServiceAccount
    name: flotilla
    namespace: "flotilla-system"
---
# Source: flotilla/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: flotilla:server
  namespace: "flotilla-system"
  labels:
    app.kubernetes.io/name: flotilla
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
# Source: flotilla/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla:authentication-reader
  namespace: kube-system
  labels:
    app.kubernetes.io/name: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects:
  - kind: ServiceAccount
    name: flotilla
    namespace: "flotilla-system"
---
# Source: flotilla/templates/server-rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: flotilla:server
  namespace: "flotilla-system"
  labels:
    app.kubernetes.io/name: flotilla
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: "flotilla:server"}
subjects:
  - kind: ServiceAccount
    name: flotilla
    namespace: "flotilla-system"

---
# Source: flotilla/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: flotilla
  namespace: "flotilla-system"
  labels:
    app.kubernetes.io/name: flotilla
spec:
  selector:
    app.kubernetes.io/name: flotilla
  ports:
    - name: https
      port: 443
      targetPort: https
---
# Source: flotilla/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: flotilla
  namespace: "flotilla-system"
  labels:
    app.kubernetes.io/name: flotilla
spec:
  replicas: 1
  strategy:
    # One process at a time can hold the data folder.
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: flotilla
  template:
    metadata:
      labels:
        app.kubernetes.io/name: flotilla
    spec:
      serviceAccountName: flotilla
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: apiserver
          image: "flotilla-apiserver:v0.3.0"
          imagePullPolicy: IfNotPresent
          args:
            - --namespace=flotilla-system
            - --secure-port=10250
            - --apiservice=v1alpha1.federation.flotilla.dev
            - --data-dir=/var/lib/flotilla
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          ports:
            - name: https
              containerPort: 10250
          startupProbe:
            httpGet: {path: /livez, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            # A restart does not bring an external etcd back.
            httpGet: {path: "/livez", port: https, scheme: HTTPS}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            - {name: data, mountPath: /var/lib/flotilla}
      volumes:
        - name: tmp
          emptyDir: {}
        - name: data
          persistentVolumeClaim: {claimName: flotilla}

---
# Source: flotilla/templates/service.yaml
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.federation.flotilla.dev
  labels:
    app.kubernetes.io/name: flotilla
spec:
  group: federation.flotilla.dev
  version: v1alpha1
  # Below the 1000 of CRDs, so that "kubectl get bundles" keeps its meaning where a CRD has that name.
  groupPriorityMinimum: 900
  versionPriority: 15
  service:
    name: flotilla
    namespace: "flotilla-system"
    port: 443
