apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "ccguard.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{ include "ccguard.labels" . }}
