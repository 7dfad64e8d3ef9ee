apiVersion: v1
kind: ConfigMap
metadata: {name: regular}
data: {value: {{ .Values.value }}}
{{- range .Values.hooks }}
---
apiVersion: {{ if eq .kind "Job" }}batch/{{ end }}v1
kind: {{ .kind }}
metadata:
  name: {{ .name }}
  annotations:
    helm.sh/hook: {{ .events }}
    helm.sh/hook-weight: {{ quote .weight }}
    {{- with .policy }}
    helm.sh/hook-delete-policy: {{ . }}
    {{- end }}
{{- if eq .kind "Job" }}
spec: {template: {spec: {restartPolicy: Never, containers: [{name: job, image: job}]}}}
{{- end }}
{{- end }}
