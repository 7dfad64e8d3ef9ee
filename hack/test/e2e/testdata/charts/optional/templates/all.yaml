apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ .Release.Name }}}
spec:
  selector: {matchLabels: {app: {{ .Release.Name }}}}
  template:
    metadata: {labels: {app: {{ .Release.Name }}}}
    spec:
      containers:
        - name: app
          image: app:1
          {{- if .Values.account }}
          envFrom: [{configMapRef: {name: account}}]
          {{- end }}
{{- if .Values.service }}
---
apiVersion: v1
kind: Service
metadata: {name: {{ .Release.Name }}}
spec: {selector: {app: {{ .Release.Name }}}, ports: [{port: 80}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept-service, annotations: {helm.sh/resource-policy: keep}}
{{- end }}
{{- if .Values.account }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: account}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: kept-account, annotations: {helm.sh/resource-policy: keep}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ .Release.Namespace }}}
{{- end }}
