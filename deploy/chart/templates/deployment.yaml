{{- $secret := .Values.existingSecret | default .Release.Name | quote }}
apiVersion: apps/v1
kind: Deployment
{{ include "ccguard.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: {{ include "ccguard.labels" . }}
  template:
    metadata:
      labels: {{ include "ccguard.labels" . }}
      # No checksum of the rules: pods reload them, and so keep what they have learnt.
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ include "ccguard.labels" . }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: ccguard
          image: {{ required "set image to where you have pushed the image of `make dist`, such as registry.example.com/ccguard:1" .Values.image | quote }}
          args: [serve, --config, /config/ccguard.conf]
          env:
            - { name: CCGUARD_SECRET, valueFrom: { secretKeyRef: { name: {{ $secret }}, key: secret } } }
            - { name: CCGUARD_TOKEN, valueFrom: { secretKeyRef: { name: {{ $secret }}, key: token } } }
            {{- with .Values.redis.existingSecret }}
            - { name: CCGUARD_REDIS_URL, valueFrom: { secretKeyRef: { name: {{ quote . }}, key: url } } }
            {{- end }}
          ports:
            - { name: grpc, containerPort: 9191 }
            - { name: admin, containerPort: 9192 }
          # Both are patient, since a replica that is busy with a flood must stay.
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: config, mountPath: /config, readOnly: true }
            - { name: state, mountPath: /var/lib/ccguard }
      volumes:
        - { name: config, configMap: { name: {{ quote .Release.Name }} } }
        - { name: state, emptyDir: {} }
