{{- if .Values.envoyGateway.gateway }}
apiVersion: gateway.envoyproxy.io/v1alpha1
kind: EnvoyExtensionPolicy
{{ include "ccguard.metadata" . }}
spec:
  targetRefs:
    - { group: gateway.networking.k8s.io, kind: Gateway, name: {{ quote .Values.envoyGateway.gateway }} }
  extProc:
    - backendRefs: [{ name: {{ quote .Release.Name }}, port: 9191 }]
      backendSettings:
        circuitBreaker: { maxParallelRequests: 1000000, maxPendingRequests: 65536 }
      failOpen: true
      messageTimeout: 1250ms
      metadata: { writableNamespaces: [ccguard] }
      processingMode:
        allowModeOverride: true
        request:
          attributes: [source.address, xds.route_name]
{{- end }}
