# The middleware `ccguard`, for Traefik's file provider. A router takes it as
# `ccguard@file`, before any middleware that changes the path.
#
# ccguard's rule file needs the line `forward_auth 127.0.0.1:9193`.
http:
  middlewares:
    ccguard:
      chain:
        middlewares: [ccguard-headers, ccguard-check]

    ccguard-headers:
      headers:
        # A trusted CDN or balancer may pass these on from the client. Without
        # them, Traefik tells ccguard the true method, host and path.
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
          X-Forwarded-Uri: ""
        # Remove these to show each refusal's verdict and rule.
        customResponseHeaders:
          Ccguard-Verdict: ""
          Ccguard-Rule: ""

    ccguard-check:
      forwardAuth:
        # The path may name a policy, as in http://127.0.0.1:9193/api.
        address: http://127.0.0.1:9193/
        # Keeps the X-Forwarded-For of the entry point's trustedIPs. Traefik adds its
        # peer to that, and ccguard's trusted_proxies says whom to believe.
        trustForwardHeader: true
