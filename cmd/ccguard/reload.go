package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/node"
)

// A connection to the reload socket asks for a reload. The answer is reloadDone or the cause of the failure.
const reloadDone = "reloaded"

// reloadLimit is within the 90 seconds that systemd gives a reload.
const reloadLimit = 80 * time.Second

func reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload SOCKET",
		Short: "Have `serve --reload-socket SOCKET` read its rule file again, and fail if that fails",
		Args:  cobra.ExactArgs(1),
		RunE:  func(_ *cobra.Command, args []string) error { return askForReload(args[0]) },
	}
}

func askForReload(socket string) error {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(reloadLimit)) // fails only once it is closed
	answer, err := io.ReadAll(conn)
	switch {
	case err != nil:
		return err
	case len(answer) == 0:
		return errors.New("ccguard stopped before it had reloaded")
	case string(answer) != reloadDone:
		return fmt.Errorf("reload failed: %s", answer)
	}
	return nil
}

// listenForReloads sends each caller of a new socket, which only its owner may use, to callers.
func listenForReloads(socket string, callers chan<- net.Conn) (io.Closer, error) {
	l, err := node.Listen("unix/" + socket)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(socket, 0o600); err != nil {
		return nil, errors.Join(err, l.Close())
	}
	go func() {
		for {
			if conn, err := l.Accept(); err == nil {
				callers <- conn
			} else if errors.Is(err, net.ErrClosed) {
				return
			} else {
				time.Sleep(time.Second) // out of descriptors
			}
		}
	}()
	return l, nil
}

func answerReload(caller net.Conn, failure error) {
	answer := reloadDone
	if failure != nil {
		answer = failure.Error()
	}
	_ = caller.SetDeadline(time.Now().Add(time.Second))
	_, _ = io.WriteString(caller, answer) // a caller that has left needs none
	_ = caller.Close()
}
