apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Chart.Name }}}
data: {colour: {{ .Values.colour }}, region: {{ .Values.global.region }}, template: {{ .Template.Name }}}
