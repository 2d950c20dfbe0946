package main

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const idleFlag = "idle-server"

// idleServer is the least that an ext_authz server on stock grpc-go can do.
type idleServer struct{}

func (idleServer) Check(context.Context, *auth.CheckRequest) (*auth.CheckResponse, error) {
	return &auth.CheckResponse{}, nil
}

func serveIdle(addr string) error {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	server := grpc.NewServer()
	auth.RegisterAuthorizationServer(server, idleServer{})
	return server.Serve(listener)
}

// A guard is a server that a proxy asks, in a process of its own, on one core.
type guard struct {
	addr    string
	process *testbed.Process
}

func startIdle(t testbed.T) guard {
	self, err := os.Executable()
	must(t, err)
	addr := testbed.FreeAddr(t)
	return guard{addr, testbed.Start(t, testbed.Command{Path: self, Args: []string{"-" + idleFlag, addr}, Env: oneCore, Listens: []string{addr}})}
}

func startCcguard(t testbed.T) guard {
	addr := testbed.FreeAddr(t)
	text := fmt.Sprintf("ext_authz %s\nadmin off\nstate_dir state\ntrusted_proxies 127.0.0.1\n%s", addr, rules)
	ruleFile := testbed.WriteFile(t, filepath.Join(t.TempDir(), "ccguard.conf"), text)
	return guard{addr, testbed.StartServe(t, ruleFile, oneCore, addr).Process}
}
