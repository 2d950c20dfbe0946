apiVersion: v1
kind: ConfigMap
{{ include "ccguard.metadata" . }}
data:
  ccguard.conf: |
    ext_authz :9191
    admin :9192 {
      token {env.CCGUARD_TOKEN}
    }
    secret {env.CCGUARD_SECRET}
    {{- if .Values.redis.existingSecret }}
    redis {env.CCGUARD_REDIS_URL} {
      {{- .Values.redis.settings | nindent 6 }}
    }
    {{- end }}
    import rules.conf
  rules.conf: {{ quote .Values.rules }}
