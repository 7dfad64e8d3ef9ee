{{- if and .Values.tls.secret (not .Values.tls.caBundle) (not .Values.apiServiceAnnotations) }}
{{- fail "tls.secret: needs tls.caBundle, or apiServiceAnnotations that have it injected" }}
{{- end }}
{{- if and .Values.tls.caBundle (not .Values.tls.secret) }}
{{- fail "tls.caBundle: needs tls.secret" }}
{{- end }}
apiVersion: v1
kind: Service
metadata:
  name: flotilla
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
spec:
  selector:
    {{- include "flotilla.labels" . | nindent 4 }}
  ports:
    - name: https
      port: 443
      targetPort: https
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata:
  name: v1alpha1.federation.flotilla.dev
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
  {{- with .Values.apiServiceAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  group: federation.flotilla.dev
  version: v1alpha1
  # Below the 1000 of CRDs, so that "kubectl get bundles" keeps its meaning where a CRD has that name.
  groupPriorityMinimum: 900
  versionPriority: 15
  service:
    name: flotilla
    namespace: {{ .Release.Namespace | quote }}
    port: 443
  {{- with .Values.tls.caBundle }}
  caBundle: {{ b64enc . }}
  {{- end }}
