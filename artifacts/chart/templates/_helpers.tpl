{{/* Names are fixed, not derived from the release: a host can serve an API group only once. */}}
{{- define "flotilla.labels" -}}
app.kubernetes.io/name: flotilla
{{- end }}

{{- define "flotilla.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: flotilla
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
