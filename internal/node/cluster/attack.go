package cluster

import (
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"strconv"
	"time"
)

const (
	// AttackLease is how long a node counts as attacked after it last said so.
	AttackLease = 30 * time.Second
	// untoldLife is how long a node that was stopped during an attack has to come back and tell of its end.
	untoldLife = 24 * time.Hour
)

// Claim says who tells the operator of the start or the end of an attack.
type Claim int

// The claims, as attack.lua returns them.
const (
	// Told means that another node has.
	Told Claim = iota
	// Granted goes to the first node to see an attack, and to the last to see it end.
	Granted
	// NotOver means that other nodes are still attacked. Ask again, since they may die before they tell.
	NotOver
)

//go:embed attack.lua
var attackLua string

var errDown = errors.New("redis is down")

// ClaimAttack says whether a node sees an attack on a policy. It waits for Redis, so no request may call it.
func (c *Cluster) ClaimAttack(node, policy string, attacked bool) (Claim, error) {
	s := c.breaker.session.Load()
	if s == nil {
		return Told, errDown
	}
	name, sees := fmt.Sprintf("%s{attack:%.8x}:", c.prefix, sha256.Sum256([]byte(policy))), "0"
	if attacked {
		sees = "1"
	}
	claim, err := s.run(newScript(attackLua), s.options.ConnWriteTimeout, invocation{[]string{name + "nodes", name + "untold"}, []string{
		node, sees, strconv.FormatInt(AttackLease.Milliseconds(), 10), strconv.FormatInt(untoldLife.Milliseconds(), 10),
	}})[0].AsInt64()
	return Claim(claim), err
}
