package e2e

import (
	"context"
	"net"
	"net/http"
	"testing"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/envoywire"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const envoyHold = 200 * time.Millisecond

// envoyWitness holds every request, gives it its path as a receipt, and passes
// on what Envoy reports of requests that have ended, and of those in progress.
type envoyWitness struct{ outcomes, progress chan envoywire.Outcome }

func (envoyWitness) Check(_ context.Context, r *authv3.CheckRequest) (*authv3.CheckResponse, error) {
	time.Sleep(envoyHold)
	path := r.GetAttributes().GetRequest().GetHttp().GetPath()
	response := new(authv3.CheckResponse)
	return response, proto.Unmarshal(envoywire.AppendResponse(nil, &core.Reply{}, &envoywire.Metadata{Receipt: []byte(path)}), response)
}

func (w envoyWitness) StreamAccessLogs(stream accesslogv3.AccessLogService_StreamAccessLogsServer) error {
	for {
		logs, err := stream.Recv()
		if err != nil {
			return err
		}
		message, err := proto.Marshal(logs)
		if err != nil {
			return err
		}
		if err := envoywire.ScanOutcomes(message, func(o envoywire.Outcome) {
			if !o.Pending {
				w.outcomes <- o
			} else if len(w.progress) == 0 && o.Receipt == "/abandoned" {
				w.progress <- o
			}
		}); err != nil {
			return err
		}
	}
}

func TestEnvoyReportsTheOriginsLatencyWithoutOurQueue(t *testing.T) {
	witness := envoyWitness{make(chan envoywire.Outcome, 2), make(chan envoywire.Outcome, 1)}
	server := grpc.NewServer()
	authv3.RegisterAuthorizationServer(server, witness)
	accesslogv3.RegisterAccessLogServiceServer(server, witness)
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(l) }()
	defer server.Stop()

	const work = 50 * time.Millisecond
	impatient, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	origin := testbed.StartOrigin(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		time.Sleep(work)
		if r.URL.Path == "/abandoned" {
			// A negative latency would be taken for an upload, which holds no place.
			for waiting := false; !waiting; {
				select {
				case o := <-witness.progress:
					waiting = o.Status == 0 && o.Latency >= 0
				case <-r.Context().Done():
					return
				}
			}
			hangUp()
			<-r.Context().Done()
		}
		w.WriteHeader(http.StatusNotFound)
	}))
	addr := testbed.FreeAddr(t)
	config := testbed.EnvoyConfig(t, testbed.EnvoyAddrs{Listen: addr, Origin: origin.Addr, Guard: l.Addr().String()})
	testbed.StartEnvoy(t, envoyEdit(t, envoyPatient...)(config), addr)
	client := testbed.NewClient()
	defer client.Close()

	for _, want := range []envoywire.Outcome{{Receipt: "/answered", Status: 404}, {Receipt: "/abandoned"}} {
		began := time.Now()
		if r, _ := client.DoContext(impatient, addr, testbed.Request{Path: want.Receipt}); r.Status != want.Status {
			t.Fatalf("%s: status %d", want.Receipt, r.Status)
		}
		if want.Status == 0 && impatient.Err() == nil {
			t.Fatal("no report said that the origin has the whole request")
		}
		testbed.Eventually(t, "Envoy's report", func() bool { return len(witness.outcomes) > 0 })
		got, most := <-witness.outcomes, time.Since(began)-envoyHold
		if got.Receipt != want.Receipt || got.Status != want.Status || got.Latency < work || got.Latency > most {
			t.Errorf("got %+v, want %+v with a latency of %v to %v", got, want, work, most)
		}
	}
}
