# Envoy on 127.0.0.1:10000, in front of an origin on 127.0.0.1:8080, asking
# ccguard on 127.0.0.1:9191 about every request through ext_proc.
#
#   ccguard serve
#   envoy -c envoy-ext-proc.yaml
#
# To add ccguard to a config of your own, copy the three parts marked ADD.

# For Prometheus, since only Envoy knows of the requests that pass unchecked.
admin:
  address:
    socket_address: { address: 127.0.0.1, port_value: 9901 }
  allow_paths: [{ exact: /stats/prometheus }]

static_resources:
  listeners:
    - name: site
      address:
        socket_address: { address: 127.0.0.1, port_value: 10000 }
      filter_chains:
        - filters:
            # ADD 1 of 3. It keeps the connection's address. Envoy's own fields
            # either ignore the PROXY protocol or believe X-Forwarded-For.
            - name: envoy.filters.network.set_filter_state
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config
                on_new_connection:
                  - object_key: ccguard.peer
                    factory_key: envoy.string
                    format_string: { text_format_source: { inline_string: "%DOWNSTREAM_REMOTE_ADDRESS%" } }

            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: site
                upgrade_configs: [{ upgrade_type: websocket }]
                route_config:
                  virtual_hosts:
                    - name: site
                      domains: ["*"]
                      routes:
                        # gRPC needs HTTP/2 to the origin.
                        - match: { prefix: /, grpc: {} }
                          route: { cluster: origin_grpc, timeout: 0s }
                        # Envoy's default timeout would cut a download at 15 s.
                        - match: { prefix: / }
                          route: { cluster: origin, timeout: 0s }

                http_filters:
                  # Optional. Lets a body of under 100 KB arrive first, so that a slow client holds
                  # no worker of the origin. Other requests pass it by, so it refuses none.
                  - name: small_bodies
                    typed_config: {
                      "@type": type.googleapis.com/envoy.extensions.common.matching.v3.ExtensionWithMatcher,
                      extension_config: { name: buffer, typed_config: {
                        "@type": type.googleapis.com/envoy.extensions.filters.http.buffer.v3.Buffer, max_request_bytes: 100000 } },
                      xds_matcher: { matcher_list: { matchers: [{
                        predicate: { not_matcher: { single_predicate: {
                          input: { name: length, typed_config: {
                            "@type": type.googleapis.com/envoy.type.matcher.v3.HttpRequestHeaderMatchInput, header_name: content-length } },
                          value_match: { safe_regex: { google_re2: {}, regex: "[0-9]{1,5}" } } } } },
                        on_match: { action: { name: skip, typed_config: {
                          "@type": type.googleapis.com/envoy.extensions.filters.common.matcher.action.v3.SkipFilter } } } }] } } }
                  # ADD 2 of 3, before any filter that refuses or is costly.
                  - name: ccguard
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_proc.v3.ExternalProcessor
                      # Serve the site when ccguard is down or does not answer.
                      failure_mode_allow: true
                      # Longer than the longest `queue` (1s by default). Change ccguard-timeout with it.
                      message_timeout: 1.25s
                      # ccguard asks for the header and the end of the responses that it needs, and for no body.
                      processing_mode: { response_header_mode: SKIP }
                      allow_mode_override: true
                      metadata_options: { receiving_namespaces: { untyped: [ccguard] } }
                      grpc_service:
                        envoy_grpc: { cluster_name: ccguard }
                        initial_metadata:
                          - { key: ccguard-peer, value: "%FILTER_STATE(ccguard.peer:PLAIN)%" }
                          - { key: ccguard-origin, value: "%UPSTREAM_CLUSTER%" }
                          - { key: ccguard-timeout, value: 1.25s }
                          # Optional. `policy api { … }` decides the paths under /api/,
                          # however they are spelt, and `policy default` the rest.
                          - { key: ccguard-policy, value: /api/=api }

                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

                access_log:
                  # Envoy's default line, then the peer, the verdict and the rule.
                  - name: envoy.access_loggers.stdout
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.stream.v3.StdoutAccessLog
                      log_format:
                        text_format_source:
                          inline_string: >
                            [%START_TIME%] "%REQ(:METHOD)% %REQ(X-ENVOY-ORIGINAL-PATH?:PATH)% %PROTOCOL%"
                            %RESPONSE_CODE% %RESPONSE_FLAGS% %BYTES_RECEIVED% %BYTES_SENT% %DURATION%
                            %RESP(X-ENVOY-UPSTREAM-SERVICE-TIME)% "%REQ(X-FORWARDED-FOR)%" "%REQ(USER-AGENT)%"
                            "%REQ(X-REQUEST-ID)%" "%REQ(:AUTHORITY)%" "%UPSTREAM_HOST%"
                            peer=%FILTER_STATE(ccguard.peer:PLAIN)%
                            verdict=%DYNAMIC_METADATA(ccguard:verdict)%
                            rule=%DYNAMIC_METADATA(ccguard:rule)%

  clusters:
    # ADD 3 of 3.
    - name: ccguard
      connect_timeout: 0.25s
      typed_extension_protocol_options: &http2
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config: { http2_protocol_options: {} }
      # Each request in flight has a stream, and one that overflows the breaker passes unchecked.
      circuit_breakers: { thresholds: [{ max_requests: 1000000, max_pending_requests: 65536 }] }
      load_assignment:
        cluster_name: ccguard
        endpoints: [{ lb_endpoints: [{ endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 9191 } } } }] }]

    - name: origin
      connect_timeout: 1s
      # ccguard decides how much the origin gets. At the default of 1024, that
      # many WebSockets or slow clients would shut everyone else out.
      circuit_breakers: &wide
        thresholds: [{ max_connections: 65536, max_requests: 65536, max_pending_requests: 65536 }]
      load_assignment: &origin
        cluster_name: origin
        endpoints: [{ lb_endpoints: [{ endpoint: { address: { socket_address: { address: 127.0.0.1, port_value: 8080 } } } }] }]

    - name: origin_grpc
      connect_timeout: 1s
      typed_extension_protocol_options: *http2
      circuit_breakers: *wide
      load_assignment: *origin
