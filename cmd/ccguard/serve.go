package main

import (
	"context"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"golang.org/x/term"

	"github.com/ccguard/ccguard/internal/doors"
	"github.com/ccguard/ccguard/internal/node"
	"github.com/ccguard/ccguard/internal/tools/cli"
)

// Together these are within the ten seconds after which Docker kills.
const (
	// defaultDrainDelay lets Envoy, or Kubernetes and a control plane, learn that a replica is leaving.
	defaultDrainDelay = 5 * time.Second
	// drainLimit is how long the calls in progress get after that.
	drainLimit = 4 * time.Second
)

func serveCommand() *cobra.Command {
	var path, reloadSocket string
	var drainDelay time.Duration
	cmd := &cobra.Command{
		Use:   "serve [--config FILE]",
		Short: "Answer the calls of Envoy and of Traefik's forwardAuth",
		Long: "Answer the calls of Envoy and of Traefik's forwardAuth, and serve metrics, the API and the dashboard.\n" +
			"A change of the rule file, or SIGHUP, reloads it. SIGTERM and Ctrl-C drain and exit.",
		Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return serve(path, reloadSocket, drainDelay) },
	}
	cmd.Flags().StringVarP(&path, "config", "c", "", "the rule file; without one, the only policy is protect")
	cmd.Flags().StringVar(&reloadSocket, "reload-socket", "", "the `path` of a unix socket to make for the reload command")
	cmd.Flags().DurationVar(&drainDelay, "drain-delay", defaultDrainDelay, "how long to go on answering after SIGTERM, while health checks fail")
	return cmd
}

func serve(path, reloadSocket string, drainDelay time.Duration) error {
	// Two channels, so that a pending reload cannot crowd out a stop.
	reloads, stops := make(chan os.Signal, 1), make(chan os.Signal, 1)
	signal.Notify(reloads, syscall.SIGHUP)
	signal.Notify(stops, syscall.SIGTERM, os.Interrupt)
	signal.Ignore(syscall.SIGPIPE) // a log reader that dies must not take the guard along

	callers := make(chan net.Conn)
	if reloadSocket != "" {
		socket, err := listenForReloads(reloadSocket, callers)
		if err != nil {
			return err
		}
		defer socket.Close()
	}

	log := newLogger()
	stateDir := defaultStateDir()
	if stateDir != "" && readOnly(stateDir) { // as in a container with no volume
		stateDir = ""
	}
	n := node.New(node.Options{Logger: log, DefaultStateDir: stateDir, Standalone: true, Servers: doors.Servers})
	var current *node.Revision
	rules := ruleFile{path: path}
	readRules := func() error {
		cfg, err := rules.load()
		if err == nil {
			current, err = n.Replace(current, cfg)
		}
		return err
	}
	if err := readRules(); err != nil {
		return err
	}
	log.Info("serving", zap.String("config", path), zap.String("version", cli.Version()))

	reload := func() error {
		err := readRules()
		if err != nil {
			log.Error("reload failed", zap.Error(err))
		} else {
			log.Info("reloaded", zap.String("config", path))
		}
		return err
	}
	pacing := newPacer()
	for ticks, looks := time.Tick(paceEvery), time.Tick(lookEvery); ; {
		select {
		case <-ticks:
			pacing.adjust()
		case <-looks:
			if rules.changed() {
				_ = reload() // it is logged
			}
		case <-reloads:
			_ = reload() // it is logged
		case caller := <-callers:
			answerReload(caller, reload())
		case stop := <-stops:
			signal.Stop(stops) // a second one ends the process at once
			log.Info("draining")
			if n.Leave(); stop == syscall.SIGTERM {
				time.Sleep(drainDelay)
			}
			ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
			n.Close(ctx)
			cancel()
			log.Info("stopped")
			return nil
		}
	}
}

// newLogger writes the JSON that Caddy does, so that one fail2ban filter fits
// both, or columns on a terminal.
func newLogger() *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeDuration = zapcore.StringDurationEncoder
	encoder := zapcore.NewJSONEncoder(format)
	if term.IsTerminal(int(os.Stderr.Fd())) {
		format.EncodeTime = zapcore.TimeEncoderOfLayout(time.DateTime)
		format.EncodeLevel = zapcore.CapitalLevelEncoder
		encoder = zapcore.NewConsoleEncoder(format)
	}
	return zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.InfoLevel)).Named("ccguard")
}

// defaultStateDir returns "" for a user who has no home.
func defaultStateDir() string {
	if dir, _, _ := strings.Cut(os.Getenv("STATE_DIRECTORY"), ":"); dir != "" {
		return dir // systemd's StateDirectory=
	}
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Join(dir, "ccguard")
	}
	base, below := os.UserHomeDir, ".local/state/ccguard"
	if runtime.GOOS == "darwin" || runtime.GOOS == "windows" {
		base, below = os.UserConfigDir, "ccguard"
	}
	dir, err := base()
	if err != nil {
		return ""
	}
	return filepath.Join(dir, below)
}
