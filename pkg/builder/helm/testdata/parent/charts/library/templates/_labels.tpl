{{- define "library.labels" }}{{ toYaml .Values.labels }}{{ end }}
