package testbed

import "strconv"

// RedisSentinel is a master and its replica, watched by one Sentinel that fails
// over quickly. The servers and the Sentinel have different passwords.
type RedisSentinel struct {
	Master, Replica, Sentinel *Redis
	// URL has all that a node needs to connect.
	URL string
}

// StartRedisSentinel returns once a failover would succeed.
func StartRedisSentinel(t T) *RedisSentinel {
	t.Helper()
	s := &RedisSentinel{Master: StartRedis(t, "requirepass data-word")}
	master := "127.0.0.1 " + portOf(t, s.Master.Addr)
	s.Replica = StartRedis(t, "requirepass data-word", "masterauth data-word", "replicaof "+master)
	s.Replica.awaitReply("master_link_status:up", "INFO", "replication")
	s.Sentinel = startRedis(t, FreeAddr(t), []string{"--sentinel"}, []string{
		"requirepass watch-word",
		"sentinel monitor main " + master + " 1",
		"sentinel auth-pass main data-word",
		"sentinel down-after-milliseconds main 1000",
		"sentinel failover-timeout main 3000",
	})
	s.Sentinel.awaitReply(`"ok"`, "SENTINEL", "REPLICAS", "main")
	s.URL = "redis://:data-word@" + s.Sentinel.Addr + "?master_set=main&sentinel_password=watch-word"
	return s
}

// RedisCluster is three masters, the first of which has a replica that takes
// over quickly.
type RedisCluster struct {
	Masters []*Redis
	Replica *Redis
	// URL names the first master alone.
	URL string
}

// StartRedisCluster returns once every slot is served and a failover would succeed.
func StartRedisCluster(t T) *RedisCluster {
	t.Helper()
	const masters, slots = 3, 16384
	var all []*Redis
	for i := range masters + 1 {
		bus := portOf(t, FreeAddr(t))
		r := StartRedis(t, "cluster-enabled yes", "cluster-port "+bus, "cluster-node-timeout 1000", "cluster-replica-validity-factor 0")
		r.Do("CLUSTER", "SET-CONFIG-EPOCH", strconv.Itoa(i+1))
		if i < masters {
			r.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(i*slots/masters), strconv.Itoa((i+1)*slots/masters-1))
		}
		for _, earlier := range all {
			earlier.Do("CLUSTER", "MEET", "127.0.0.1", portOf(t, r.Addr), bus)
		}
		all = append(all, r)
	}
	c := &RedisCluster{Masters: all[:masters], Replica: all[masters], URL: all[0].URL()}
	first, err := all[0].Do("CLUSTER", "MYID").ToString()
	must(t, err)
	c.Replica.awaitReply(first, "CLUSTER", "NODES")
	c.Replica.Do("CLUSTER", "REPLICATE", first)
	c.Replica.awaitReply("master_link_status:up", "INFO", "replication")
	for _, r := range all {
		r.awaitReply("cluster_state:ok", "CLUSTER", "INFO")
		r.awaitReply("slave "+first, "CLUSTER", "NODES")
	}
	return c
}
