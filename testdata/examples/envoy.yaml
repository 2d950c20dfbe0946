# Envoy on 127.0.0.1:10000, in front of an origin on 127.0.0.1:8080, asking
# ccguard on 127.0.0.1:9191 about every request.
#
#   ccguard serve
#   envoy -c envoy.yaml
#
# ccguard adds filters, an access log and a cluster. Keep your own routes as they are.

# The Access Log Service needs a node.
node: { id: edge, cluster: edge }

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
      # To serve TLS, and give ccguard each client's JA4 fingerprint, replace
      # every "#tls" below with four spaces.
#tls  listener_filters:
#tls    - name: envoy.filters.listener.tls_inspector
#tls      typed_config:
#tls        "@type": type.googleapis.com/envoy.extensions.filters.listener.tls_inspector.v3.TlsInspector
#tls        enable_ja4_fingerprinting: true
      filter_chains:
        - filters:
            # Keeps the address that ccguard is told, for the access log. Envoy's own
            # fields either ignore the PROXY protocol or believe X-Forwarded-For.
            - name: envoy.filters.network.set_filter_state
              typed_config: {
                "@type": type.googleapis.com/envoy.extensions.filters.network.set_filter_state.v3.Config,
                on_new_connection: [{
                  object_key: ccguard.peer, factory_key: envoy.string,
                  format_string: { text_format_source: { inline_string: "%DOWNSTREAM_REMOTE_ADDRESS%" } } }] }
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: site

                # ccguard is told the connection's address, and reads
                # X-Forwarded-For only if that is one of its trusted_proxies.
                # use_remote_address stays off here because, for a peer on
                # loopback, it appends Envoy's own address to that header. Turn
                # it on when this listener faces the internet.
                use_remote_address: false

                # For `ja4_header X-JA4`. The client's own header is removed first,
                # since without TLS there is no fingerprint to overwrite it with.
                early_header_mutation_extensions:
                  - name: envoy.http.early_header_mutation.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations:
                        - remove: x-ja4
                        - append: { header: { key: x-ja4, value: "%TLS_JA4_FINGERPRINT%" } }

                route_config:
                  virtual_hosts:
                    - name: site
                      domains: ["*"]
                      # Optional. `policy api { … }` decides the paths under /api/,
                      # however they are spelt, and `policy default` the rest.
                      typed_per_filter_config:
                        envoy.filters.http.ext_authz:
                          "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                          check_settings:
                            context_extensions: { policy: /api/=api }
                      # Envoy's default timeout would cut a download or a stream at 15 s.
                      routes:
                        - match: { prefix: /, grpc: {} }
                          route: { cluster: origin_grpc, timeout: 0s }
                        - match: { prefix: / }
                          route: { cluster: origin, timeout: 0s }

                upgrade_configs: [{ upgrade_type: websocket }]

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
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      transport_api_version: V3
                      grpc_service:
                        envoy_grpc: { cluster_name: ccguard }
                        # Longer than the longest `queue` (1s by default): a wait
                        # that would not fit is a refusal.
                        timeout: 1.25s
                        # `protect` learns each cluster apart.
                        initial_metadata: [{ key: ccguard-origin, value: "%UPSTREAM_CLUSTER%" }]
                      # Serve the site when ccguard is down or does not answer.
                      failure_mode_allow: true
                      # Send headers byte for byte, as Caddy would see them.
                      encode_raw_headers: true
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

                # Has requests in progress reported too, so that `protect` can tell
                # a slow origin from a slow client. Other access logs need the
                # log_type_filter below, or they get these entries as well.
                access_log_options: { access_log_flush_interval: 0.25s }

                access_log:
                  # Envoy's default line, then the peer, the verdict and the rule.
                  - name: envoy.access_loggers.stdout
                    filter:
                      log_type_filter: { types: [DownstreamPeriodic], exclude: true }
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
                            verdict=%DYNAMIC_METADATA(envoy.filters.http.ext_authz:verdict)%
                            rule=%DYNAMIC_METADATA(envoy.filters.http.ext_authz:rule)%
                  # Tells ccguard how the origin answers, for protect, concurrency,
                  # count_status and the latency and errors signals.
                  - name: envoy.access_loggers.http_grpc
                    filter:
                      and_filter:
                        filters:
                          # Only requests that ccguard asked about, so that
                          # refusals cost no report.
                          - metadata_filter:
                              matcher:
                                filter: envoy.filters.http.ext_authz
                                path: [{ key: receipt }]
                                value: { present_match: true }
                              match_if_key_not_found: false
                          # A long stream is reported for 60 s, and at its end.
                          # One that counts under `concurrency` is reported throughout.
                          - or_filter:
                              filters:
                                - log_type_filter: { types: [DownstreamPeriodic], exclude: true }
                                - duration_filter:
                                    comparison: { op: LE, value: { default_value: 60000, runtime_key: ccguard.progress_ms } }
                                - metadata_filter:
                                    matcher:
                                      filter: envoy.filters.http.ext_authz
                                      path: [{ key: receipt }]
                                      value: { string_match: { contains: ";@" } }
                                    match_if_key_not_found: false
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.access_loggers.grpc.v3.HttpGrpcAccessLogConfig
                      additional_response_headers_to_log: [content-type]
                      common_config:
                        log_name: ccguard
                        transport_api_version: V3
                        grpc_service:
                          envoy_grpc: { cluster_name: ccguard }
                        # A request is in flight until it is reported.
                        buffer_flush_interval: 0.005s
#tls      transport_socket:
#tls        name: envoy.transport_sockets.tls
#tls        typed_config:
#tls          "@type": type.googleapis.com/envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext
#tls          common_tls_context:
#tls            alpn_protocols: [h2, http/1.1]
#tls            tls_certificates:
#tls              - certificate_chain: { filename: /etc/envoy/cert.pem }
#tls                private_key: { filename: /etc/envoy/key.pem }

  clusters:
    - name: ccguard
      connect_timeout: 0.25s
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      # A check that overflows the breaker fails open, so at the default of 1024
      # a large enough burst would pass unchecked.
      circuit_breakers:
        thresholds:
          - { max_requests: 65536, max_pending_requests: 65536 }
      load_assignment:
        cluster_name: ccguard
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 9191 }

    - name: origin
      connect_timeout: 1s
      # ccguard decides how much the origin gets. At the default of 1024, that
      # many WebSockets or slow clients would shut everyone else out.
      circuit_breakers:
        thresholds:
          - { max_connections: 65536, max_requests: 65536, max_pending_requests: 65536 }
      load_assignment:
        cluster_name: origin
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8080 }

    - name: origin_grpc
      connect_timeout: 1s
      circuit_breakers:
        thresholds:
          - { max_requests: 65536, max_pending_requests: 65536 }
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options: {}
      load_assignment:
        cluster_name: origin_grpc
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: { address: 127.0.0.1, port_value: 8080 }
