{{- range $name, $event := dict "migrate" "pre-upgrade" "probe" "test" }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  annotations: {helm.sh/hook: {{ $event }}}
{{- end }}
