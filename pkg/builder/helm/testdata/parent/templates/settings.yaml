{{- /* The first action of a file trims what comes before it. */ -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "parent.name" . }}
  labels: {{- include "library.labels" . | nindent 4 }}
data:
  release: {{ printf "%s %s %d %t %s" .Release.Name .Release.Namespace .Release.Revision .Release.IsUpgrade .Release.Service | quote }}
  chart: {{ printf "%s %s %s" .Chart.Version .Chart.AppVersion .Template.Name | quote }}
  size: {{ quote .Values.size }}
  text: {{ tpl .Values.text . | quote }}
  imported: {{ toJson .Values.exported | quote }}
  labels: {{ toJson .Values.labels | quote }}
  found: {{ lookup "v1" "Secret" .Release.Namespace "none" | toJson | quote }}
  member: {{ printf "%s %t" .Capabilities.KubeVersion.Version (.Capabilities.APIVersions.Has "example.com/v1/Gadget") | quote }}
  {{- (.Files.Glob "files/*").AsConfig | nindent 2 }}
  lines: {{ .Files.Lines "files/b.conf" | join "," | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "parent.name" . }}
  annotations: {checksum: {{ include (print .Template.BasePath "/hooks.yaml") . | sha256sum | quote }}}
spec: {ports: [{port: 80}]}
