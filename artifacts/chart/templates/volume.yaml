{{- if not .Values.etcd.servers }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: flotilla
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "flotilla.labels" . | nindent 4 }}
  annotations:
    # It holds every Bundle, so it outlives the release.
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ .Values.storage.size | quote }}
{{- end }}
