// Package metrics reads a process's statistics, for Prometheus and the admin
// API. They are read when asked for, so requests pay nothing for them, and no
// label comes from a request.
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ccguard/ccguard/internal/engine"
	"github.com/ccguard/ccguard/internal/limits/algo"
	"github.com/ccguard/ccguard/internal/node/cluster"
)

// Health is the state of what surrounds the engine.
type Health struct {
	// Redis is nil without a redis line.
	Redis *cluster.Health
	// State is why bans are not being saved, or nil.
	State          error
	UnloggedEvents uint64
	// CPU is the percentage in use.
	CPU float64
}

type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

var catalogue []metric

func define(kind prometheus.ValueType, name, help string, labels ...string) metric {
	m := metric{prometheus.NewDesc("ccguard_"+name, help, labels, nil), kind}
	catalogue = append(catalogue, m)
	return m
}

const (
	counter = prometheus.CounterValue
	gauge   = prometheus.GaugeValue
)

var (
	requests       = define(counter, "requests_total", "Requests, by what happened to them.", "policy", "rule", "verdict")
	shadowRequests = define(counter, "shadow_requests_total", "Allowed requests, by the verdict that a shadow rule or policy would have given.", "policy", "rule", "verdict")
	closed         = define(counter, "closed_connections_total", "Connections that Caddy's listener wrapper closed before TLS.", "policy", "verdict")
	ruleLimit      = define(gauge, "rule_limit", "The count of a rule's rate, as `adaptive` has it now.", "policy", "rule")
	saturated      = define(gauge, "sketch_saturated", "1 while a flood has a sketch refuse only its heaviest keys.", "policy", "rule")
	underAttack    = define(gauge, "under_attack", "1 in the attack state.", "policy")
	attackForced   = define(gauge, "attack_forced", "1 while `attack on` or `attack off` overrides the signals.", "policy")
	clients        = define(gauge, "distinct_clients", "Estimate of the distinct addresses of the last minute.", "policy")

	memory    = define(gauge, "memory_bytes", "Memory that per-client state takes.")
	ceiling   = define(gauge, "memory_ceiling_bytes", "The `memory` setting.")
	keys      = define(gauge, "keys", "Tracked keys, over all rules.")
	evictions = define(counter, "evictions_total", "Unexpired keys that were given up for room.")
	bans      = define(gauge, "bans", "Bans in force.")
	held      = define(gauge, "held_requests", "Requests that wait in a leaky_bucket.")
	cpuRatio  = define(gauge, "cpu_ratio", "Share of the machine's or container's CPU in use, as the cpu signal sees it.")
	stateUp   = define(gauge, "state_file_up", "1 while bans are being saved.")
	unlogged  = define(counter, "unlogged_events_total", "Bans and other events that came too fast to be logged.")

	redisUp        = define(gauge, "redis_up", "1 while the circuit breaker is closed and limits are shared.")
	redisTrips     = define(counter, "redis_trips_total", "Times that the circuit breaker opened.")
	redisCalls     = define(counter, "redis_calls_total", "Scripts run on Redis.")
	redisUnshared  = define(counter, "redis_unshared_total", "Admissions that Redis never heard of.")
	redisLosses    = define(counter, "redis_losses_total", "Times that Redis was found to have lost bans, which were then written again.")
	redisKeys      = define(gauge, "redis_keys", "Keys that this node keeps alive in Redis.")
	redisKeysLimit = define(gauge, "redis_keys_limit", "The most keys that this node will keep alive in Redis.")
)

type collector struct {
	engine *engine.Engine
	health func() Health
}

// NewCollector returns the metrics of an engine and its surroundings.
func NewCollector(e *engine.Engine, health func() Health) prometheus.Collector {
	return &collector{e, health}
}

func (*collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range catalogue {
		out <- m.desc
	}
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	policies := Policies(c.engine)
	out := scrape{ch, len(policies) > manyPolicies}
	for _, p := range policies {
		reading := p.Read()
		out.put(underAttack, truth(reading.UnderAttack), p.Name)
		out.put(attackForced, truth(reading.Mode != engine.Auto), p.Name)
		out.put(clients, float64(reading.Clients), p.Name)
		for verdict, n := range p.Members[0].Closed() {
			out.put(closed, float64(n), p.Name, verdict.String())
		}
		for i := range reading.Rules {
			out.rule(p.Name, &reading.Rules[i])
		}
		if reading.Protect != nil {
			out.protection(p.Name, reading.Protect)
			out.account(p.Name, &reading.Account)
		}
	}

	out.omitsZeros = false
	usage, health := c.engine.Usage(), c.health()
	out.put(memory, float64(usage.Bytes))
	out.put(ceiling, float64(usage.Ceiling))
	out.put(keys, float64(usage.Keys))
	out.put(evictions, float64(usage.Evictions))
	out.put(bans, float64(usage.Bans))
	out.put(held, float64(usage.Held))
	out.put(cpuRatio, health.CPU/100)
	out.put(stateUp, truth(health.State == nil))
	out.put(unlogged, float64(health.UnloggedEvents))
	if redis := health.Redis; redis != nil {
		out.put(redisUp, truth(redis.Up))
		out.put(redisTrips, float64(redis.Trips))
		out.put(redisCalls, float64(redis.Calls))
		out.put(redisUnshared, float64(redis.Unshared))
		out.put(redisLosses, float64(redis.Losses))
		out.put(redisKeys, float64(redis.Keys))
		out.put(redisKeysLimit, float64(redis.MaxKeys))
	}
}

// With more than manyPolicies, their series are left out while they are 0, so that the number follows the traffic.
const manyPolicies = 100

type scrape struct {
	to         chan<- prometheus.Metric
	omitsZeros bool
}

func (out scrape) put(m metric, value float64, labels ...string) {
	if value == 0 && out.omitsZeros {
		return
	}
	sample, err := prometheus.NewConstMetric(m.desc, m.kind, value, labels...)
	if err != nil {
		sample = prometheus.NewInvalidMetric(m.desc, err)
	}
	out.to <- sample
}

// rule reports a series from zero if the rule can lead to it, so that rate() sees its first rise.
func (out scrape) rule(policy string, r *Rule) {
	shadow := r.Config.Shadow
	for i, n := range r.Outcomes() {
		v := engine.Verdict(i)
		if n > 0 || v == engine.Allow && (shadow || r.Name == "") || !shadow && r.gives(v) {
			out.put(requests, float64(n), policy, r.Name, v.String())
		}
		if r.Shadow[v] > 0 || shadow && r.gives(v) {
			out.put(shadowRequests, float64(r.Shadow[v]), policy, r.Name, v.String())
		}
	}
	if r.Config.Algorithm != "" {
		out.put(ruleLimit, float64(r.Limit), policy, r.Name)
	}
	if algo.Is[algo.Estimating](&r.Config) {
		out.put(saturated, truth(r.Saturated), policy, r.Name)
	}
}

func truth(b bool) float64 {
	if b {
		return 1
	}
	return 0
}
