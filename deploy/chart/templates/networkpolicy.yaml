{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "ccguard.metadata" . }}
spec:
  podSelector:
    matchLabels: {{ include "ccguard.labels" . }}
  policyTypes: [Ingress]
  ingress:
    {{- /* A rule with an empty `from` would admit everybody. */}}
    - from: {{ required "networkPolicy.proxies must name your proxies" .Values.networkPolicy.proxies | toJson }}
      ports: [{ port: 9191 }]
    {{- with .Values.networkPolicy.admin }}
    - from: {{ toJson . }}
      ports: [{ port: 9192 }]
    {{- end }}
{{- end }}
