{{- if not .Values.existingSecret }}
{{- /* A new secret would void every pass, and differ between old and new pods. */}}
{{- $kept := (lookup "v1" "Secret" .Release.Namespace .Release.Name).data | default dict }}
apiVersion: v1
kind: Secret
{{ include "ccguard.metadata" . }}
data:
  secret: {{ $kept.secret | default (randAlphaNum 43 | b64enc) | quote }}
  token: {{ $kept.token | default (randAlphaNum 43 | b64enc) | quote }}
{{- end }}
