# Required: where you have pushed the image of `make dist`, with its tag.
image: ""
imagePullSecrets: []

replicas: 2

# The rule file, without the lines that the chart writes: ext_authz, admin, secret and redis.
rules: |
  import /etc/ccguard/recommended.conf

# A Secret of your own with the keys `secret` and `token`. Without one, the chart generates
# them once. Argo CD and `helm template` cannot read them back, so they need this.
existingSecret: ""

redis:
  # A Secret whose key `url` is redis://… Without one, each replica counts and bans by itself.
  existingSecret: ""
  # Lines for the block of `redis`, such as "sync strict".
  settings: ""

envoyGateway:
  # The Gateway to guard, in this release's namespace.
  gateway: ""

networkPolicy:
  enabled: true
  # Who may ask for verdicts. They can get any address banned.
  proxies:
    - namespaceSelector:
        matchLabels: { kubernetes.io/metadata.name: envoy-gateway-system }
      podSelector:
        matchLabels: { app.kubernetes.io/name: envoy }
  # Who may reach metrics, the API and the dashboard. `kubectl port-forward` needs no entry.
  admin: []

# A limit on CPU would delay checks in a flood. Raise the memory with the rule file's `memory`.
resources:
  requests: { cpu: 250m, memory: 256Mi }

podAnnotations: {}
nodeSelector: {}
tolerations: []
