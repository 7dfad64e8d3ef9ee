{{- $eaten := list }}
{{- range int .Values.bites }}
{{- $eaten = append $eaten (repeat (int $.Values.size) "x") }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  bites: {{ len $eaten | quote }}
