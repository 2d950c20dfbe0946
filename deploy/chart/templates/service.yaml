apiVersion: v1
kind: Service
{{ include "ccguard.metadata" . }}
spec:
  selector: {{ include "ccguard.labels" . }}
  ports:
    - { name: grpc, port: 9191, targetPort: grpc, appProtocol: grpc }
