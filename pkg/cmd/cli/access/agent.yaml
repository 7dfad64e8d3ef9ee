apiVersion: v1
kind: Namespace
metadata:
  name: {{ .Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Name }}
  namespace: {{ .Namespace }}
---
# The hub acts as this account. A ClusterBundle can carry any kind, RBAC included, so no narrower role fits all.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Namespace }}, name: {{ .Name }}}
---
# The agent renews the token in here, so do not let a GitOps tool put this one back.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .SecretName }}
  namespace: {{ .Namespace }}
  labels: {app.kubernetes.io/name: {{ .Name }}}
data:
  kubeconfig: {{ .Kubeconfig }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Name }}
  namespace: {{ .Namespace }}
  annotations: {flotilla.dev/own-image: "{{ .OwnImage }}"}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: {{ .Name }}}
  # Unless join removes it, the old agent stays until the new one has held its tunnel for this long.
  minReadySeconds: 10
  template:
    metadata:
      labels: {app.kubernetes.io/name: {{ .Name }}}
      # A new token starts a new agent, which shows at once whether it can connect.
      annotations: {flotilla.dev/token: "{{ .Token.Secret }}"}
    spec:
      serviceAccountName: {{ .Name }}
      {{- with .PullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ printf "%q" . }}
        {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: agent
          image: {{ printf "%q" .Image }}
          command: [/flotilla-agent]
          args: [--member={{ .Member }}, --namespace={{ .Namespace }}, --secret={{ .SecretName }}]
          # It passes while the hub has accepted the agent's tunnel.
          readinessProbe:
            httpGet: {path: /readyz, port: 8081}
            periodSeconds: 3
            timeoutSeconds: 3
          resources:
            requests: {cpu: 10m, memory: 40Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
