# Prometheus alert rules for ccguard. Add this file to rule_files.
groups:
  - name: ccguard
    rules:
      # From Envoy's /stats/prometheus, which must be scraped too.
      - alert: CCGuardFailsOpen
        expr: sum by (instance) (increase(envoy_http_ext_authz_failure_mode_allowed[2m])) > 0
          or sum by (instance) (increase(envoy_http_ext_proc_failure_mode_allowed[2m])) > 0
        labels:
          severity: critical
        annotations:
          summary: "Envoy on {{ $labels.instance }} lets requests pass unchecked"
          description: "ccguard is down, unreachable or short of CPU."

      - alert: CCGuardUsersAreNotServed
        expr: max by (policy) (ccguard_health{state=~"suffering|down"}) == 1
        for: 30s
        labels:
          severity: critical
        annotations:
          summary: "The users of {{ $labels.policy }} are not being served"
          description: "`ccguard status` has the reason and the next step."

      - alert: CCGuardUnderAttack
        expr: max by (policy) (ccguard_under_attack) == 1
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "Policy {{ $labels.policy }} is in the attack state"
          description: "`ccguard status` names the signal, and `ccguard top` the clients."

      - alert: CCGuardRefusesMostRequests
        expr: |
          sum by (policy) (rate(ccguard_requests_total{verdict!~"allow|delay"}[5m]))
            / sum by (policy) (rate(ccguard_requests_total[5m])) > 0.5
          and sum by (policy) (rate(ccguard_requests_total[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Policy {{ $labels.policy }} refuses {{ $value | humanizePercentage }} of its requests"
          description: "That is an attack, a limit that is too low, or a proxy that trusted_proxies lacks."

      - alert: CCGuardShedsKnownClients
        expr: |
          sum by (policy) (rate(ccguard_protect_requests_total{rank="known",outcome="shed"}[5m]))
            / sum by (policy) (rate(ccguard_protect_requests_total{rank="known"}[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Policy {{ $labels.policy }} sheds {{ $value | humanizePercentage }} of its known clients' requests"
          description: "The origin cannot serve even its usual users. `ccguard status` shows its times."

      - alert: CCGuardReportsMissing
        expr: ccguard_protect_reports_missing == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} hears of no responses, so protect cannot see congestion in {{ $labels.policy }}"
          description: "Envoy must report responses to the node that it asked. Compare its config with the shipped one."

      - alert: CCGuardAttackStateLeftForced
        expr: max by (policy) (ccguard_attack_forced) == 1
        for: 6h
        labels:
          severity: info
        annotations:
          summary: "The attack state of {{ $labels.policy }} has been forced for six hours"
          description: "`ccguard attack auto` gives it back to the signals."

      - alert: CCGuardEvictsClients
        expr: rate(ccguard_evictions_total[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.instance }} forgets light clients to stay within `memory`"
          description: "Limited clients are kept. If this is ordinary traffic, raise `memory`."

      - alert: CCGuardSketchSaturated
        expr: ccguard_sketch_saturated == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "The sketch of {{ $labels.policy }}/{{ $labels.rule }} refuses only its heaviest keys"
          description: "Raise its `size`."

      - alert: CCGuardBansNotSaved
        expr: ccguard_state_file_up == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} would lose its bans in a restart"
          description: "`ccguard status` gives the cause."

      - alert: CCGuardRedisDown
        expr: ccguard_redis_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot use Redis"
          description: "It limits on its own or, with `on_error reject`, refuses requests."

      - alert: CCGuardRedisKeysNearLimit
        expr: ccguard_redis_keys / ccguard_redis_keys_limit > 0.9
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} is near the most keys that it will keep in Redis"
          description: "Past that, new clients are limited by each node on its own."
