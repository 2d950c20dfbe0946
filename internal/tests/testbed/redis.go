package testbed

import (
	"context"
	"crypto/tls"
	"net"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/redis/rueidis"
)

// Redis is a running redis-server.
type Redis struct {
	*Process
	Addr string // host:port

	password string
	tls      *tls.Config
}

// StartRedis starts a server that saves nothing. Each setting is a line of
// redis.conf, such as "requirepass x".
func StartRedis(t T, settings ...string) *Redis {
	t.Helper()
	return startRedis(t, FreeAddr(t), nil, settings)
}

func startRedis(t T, addr string, flags, settings []string) *Redis {
	t.Helper()
	text := strings.Join(append([]string{
		"bind 127.0.0.1", "port " + portOf(t, addr), `save ""`, "repl-diskless-sync-delay 0",
	}, settings...), "\n") + "\n"
	r := &Redis{Addr: addr}
	if found := regexp.MustCompile(`(?m)^requirepass (\S+)`).FindStringSubmatch(text); found != nil {
		r.password = found[1]
	}
	r.Process = Start(t, Command{
		Path:    Program(t, "redis-server"),
		Args:    append([]string{WriteFile(t, filepath.Join(t.TempDir(), "redis.conf"), text)}, flags...),
		Listens: []string{addr},
	})
	return r
}

func portOf(t T, addr string) string {
	t.Helper()
	_, port, err := net.SplitHostPort(addr)
	must(t, err)
	return port
}

// URL returns the server's URL, without credentials.
func (r *Redis) URL() string { return "redis://" + r.Addr }

// Try runs one command on a connection of its own.
func (r *Redis) Try(command ...string) (rueidis.RedisMessage, error) {
	client, err := rueidis.NewClient(rueidis.ClientOption{
		InitAddress: []string{r.Addr}, Password: r.password, TLSConfig: r.tls,
		ForceSingleClient: true, DisableCache: true, ClientSetInfo: rueidis.DisableClientSetInfo,
		ReadBufferEachConn: 4096, WriteBufferEachConn: 4096, PipelineMultiplex: -1,
	})
	if client != nil {
		defer client.Close()
	}
	if err != nil {
		return rueidis.RedisMessage{}, err
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return client.Do(ctx, client.B().Arbitrary(command...).Build()).ToMessage()
}

// Do runs one command, and fails the test if that fails.
func (r *Redis) Do(command ...string) *rueidis.RedisMessage {
	r.t.Helper()
	reply, err := r.Try(command...)
	must(r.t, err)
	return &reply
}

// Int runs a command that returns a number.
func (r *Redis) Int(command ...string) int {
	r.t.Helper()
	n, err := r.Do(command...).AsInt64()
	must(r.t, err)
	return int(n)
}

// Keys returns the keys that fit a pattern.
func (r *Redis) Keys(pattern string) []string {
	r.t.Helper()
	keys, err := r.Do("KEYS", pattern).AsStrSlice()
	must(r.t, err)
	return keys
}

// Stat returns a number from INFO, such as "used_memory", or the calls of "cmdstat_get".
func (r *Redis) Stat(name string) int {
	r.t.Helper()
	text, err := r.Do("INFO", "ALL").ToString()
	must(r.t, err)
	found := regexp.MustCompile(`(?m)^` + name + `:(?:calls=)?(\d+)`).FindStringSubmatch(text)
	if found == nil {
		r.t.Fatalf("INFO has no %s", name)
	}
	n, err := strconv.Atoi(found[1])
	must(r.t, err)
	return n
}

// awaitReply waits until the reply to a command holds text.
func (r *Redis) awaitReply(text string, command ...string) {
	r.t.Helper()
	r.until(strings.Join(command, " ")+" to show "+text, func() bool {
		reply, err := r.Try(command...)
		return err == nil && strings.Contains(reply.String(), text)
	})
}
