package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

const logsHelp = `Logs may be those of Apache, nginx, Caddy, Envoy, Istio, Traefik, HAProxy, AWS ALB or Nginx
Proxy Manager, or of any layout with --log-format; also as syslog, Docker or Kubernetes keep
them; plain or gzipped; in any order. With none, or "-", it reads standard input.`

const logFormatFlag = "log-format"

// addLogFlags adds those that openLogs reads.
func addLogFlags(cmd *cobra.Command) {
	cmd.Flags().String(logFormatFlag, "", "the layout of the lines, as for nginx's log_format (default: recognise each line)")
}

const standardInput = "standard input"

// logs are the open arguments of a command.
type logs struct {
	sources []accesslog.Source
	files   []*os.File
	layout  *accesslog.Layout
	// size is that of all sources, or -1 if one is a pipe.
	size int64
	bar  *progressbar.ProgressBar
}

func openLogs(cmd *cobra.Command, paths []string) (*logs, error) {
	if len(paths) == 0 {
		if isTerminal(cmd.InOrStdin()) {
			return nil, errors.New("name an access log, or pipe one in")
		}
		paths = []string{"-"}
	}
	l := &logs{}
	if format := cmd.Flags().Lookup(logFormatFlag); format.Changed {
		var err error
		if l.layout, err = accesslog.ParseLayout(format.Value.String()); err != nil {
			return nil, fmt.Errorf("--%s: %w", logFormatFlag, err)
		}
	}
	for _, path := range paths {
		if err := l.open(cmd, path); err != nil {
			l.close()
			return nil, err
		}
	}
	return l, nil
}

func (l *logs) open(cmd *cobra.Command, path string) error {
	source := accesslog.Source{Name: standardInput, Reader: cmd.InOrStdin()}
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		l.files, source = append(l.files, file), accesslog.Source{Name: path, Reader: file}
	}
	if slices.ContainsFunc(l.sources, func(s accesslog.Source) bool { return s.Name == source.Name }) {
		return fmt.Errorf("%s is given twice, which would count each of its requests twice", source.Name)
	}
	source.Layout = l.layout
	l.sources = append(l.sources, source)
	if _, size := regularFile(source); size < 0 || l.size < 0 {
		l.size = -1
	} else {
		l.size += size
	}
	return nil
}

// regularFile returns the file behind s and its size, or nil and -1.
func regularFile(s accesslog.Source) (*os.File, int64) {
	if file, ok := s.Reader.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			return file, info.Size()
		}
	}
	return nil, -1
}

// linesBefore returns, for each source, the number of lines in those before it.
func (l *logs) linesBefore() ([]int, error) {
	before := []int{0}
	for i, s := range l.sources[:len(l.sources)-1] {
		file, size := regularFile(s)
		if file == nil {
			return nil, fmt.Errorf("--decisions numbers lines through all logs, so only the last may be a pipe, and %s is not a file", s.Name)
		}
		n, err := accesslog.CountLines(accesslog.Source{Name: s.Name, Reader: io.NewSectionReader(file, 0, size)})
		if err != nil {
			return nil, err
		}
		before = append(before, before[i]+n)
	}
	return before, nil
}

// showProgress draws a bar on w, if it is a terminal, as the sources are read.
func (l *logs) showProgress(w io.Writer) {
	if !isTerminal(w) || l.size == 0 {
		return
	}
	l.bar = progressbar.NewOptions64(l.size,
		progressbar.OptionSetWriter(w), progressbar.OptionSetDescription("reading"), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())
	for i, s := range l.sources {
		l.sources[i].Reader = progressReader{s.Reader, l.bar}
	}
}

// progressReader ignores the bar's complaints: a live log grows past its size.
type progressReader struct {
	io.Reader
	bar *progressbar.ProgressBar
}

func (r progressReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	_ = r.bar.Add(n)
	return n, err
}

func (l *logs) endProgress() {
	if l.bar != nil {
		_ = l.bar.Finish()
	}
}

func (l *logs) close() {
	for _, file := range l.files {
		file.Close()
	}
}

func isTerminal[Stream any](stream Stream) bool {
	file, ok := any(stream).(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
