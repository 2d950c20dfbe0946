# Limits by the subject of a JWT. These go into http_filters of envoy.yaml, in
# this order, around its ext_authz filter. recipes/jwt.conf has the rules.

# A client must not name its own subject.
- name: envoy.filters.http.header_mutation
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.header_mutation.v3.HeaderMutation
    mutations:
      request_mutations: [{ remove: x-jwt-sub }]

# Copies a valid token's subject to that header. It refuses nothing, since
# ccguard would never hear of a request that is refused here.
- name: jwt_subject
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
    providers:
      login:
        issuer: &issuer https://login.example.com
        audiences: &audiences [api.example.com]
        local_jwks: &jwks { filename: /etc/envoy/jwks.json }
        # By default ?access_token= is read too. A token in both places would
        # give the header two values, and the client a second quota.
        from_headers: &from [{ name: Authorization, value_prefix: "Bearer " }]
        claim_to_headers: [{ claim_name: sub, header_name: x-jwt-sub }]
        forward: true
        jwt_cache_config: {}
    rules:
      - match: { prefix: / }
        requires: { allow_missing_or_failed: {} }

# The ext_authz filter goes here.

# Answers 401 to a missing or bad token, once ccguard has counted it.
- name: jwt_required
  typed_config:
    "@type": type.googleapis.com/envoy.extensions.filters.http.jwt_authn.v3.JwtAuthentication
    providers:
      login:
        issuer: *issuer
        audiences: *audiences
        local_jwks: *jwks
        from_headers: *from
        forward: true
        jwt_cache_config: {}
    bypass_cors_preflight: true
    rules:
      - match: { prefix: / }
        requires: { provider_name: login }
