{{- define "ccguard.labels" -}}
{ app.kubernetes.io/name: ccguard, app.kubernetes.io/instance: {{ quote .Release.Name }} }
{{- end }}

{{- define "ccguard.metadata" -}}
metadata:
  name: {{ quote .Release.Name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{ include "ccguard.labels" . }}
{{- end }}
