apiVersion: v1
kind: Secret
metadata: {name: {{ .Release.Name }}}
{{- $live := ternary (lookup "v1" "Secret" .Release.Namespace .Release.Name) dict .Values.keepPassword }}
data:
  password: {{ .Values.password | b64enc | default (dig "data" "password" "" $live) | default (randAlphaNum 20 | b64enc) }}
