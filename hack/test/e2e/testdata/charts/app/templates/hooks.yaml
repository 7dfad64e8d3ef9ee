{{- with .Values.migration }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: {{ $.Values.migrationPolicy | quote }}}
spec:
  backoffLimit: 0
  template: {spec: {restartPolicy: Never, serviceAccountName: migrate, containers: [{name: job, image: {{ quote . }}}]}}
{{- end }}
{{- with .Values.cleanup }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: cleanup
  annotations: {helm.sh/hook: pre-delete}
spec:
  backoffLimit: 0
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: {{ quote . }}}]}}
{{- end }}
