package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/ccguard/ccguard/internal/node/download"
	"github.com/ccguard/ccguard/internal/requests/lists"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/replay"
)

type replayFlags struct {
	config, compare, policy, html string
	json, decisions, download     bool
}

func replayCommand(h Host) *cobra.Command {
	var f replayFlags
	cmd := &cobra.Command{
		Use:   "replay --config FILE LOG...",
		Short: "Show whom the rules would have refused in access logs",
		Long: `Runs the rules over access logs in log time, and shows whom they would have refused.
It touches neither Redis nor state_dir.

` + logsHelp,
		Example: `  ccguard replay --config ccguard.conf /var/log/nginx/access.log*
  ccguard replay --config old.conf --compare new.conf --html report.html access.log`,
		RunE: func(cmd *cobra.Command, paths []string) error { return f.run(cmd, h, paths) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "the rules to try")
	flags.StringVar(&f.policy, "policy", "", `the policy to run (default: "default", or the only one)`)
	flags.StringVar(&f.compare, "compare", "", "a second rule file: show whom the two treat differently")
	flags.StringVar(&f.html, "html", "", "also write a page with a timeline to this file")
	flags.BoolVar(&f.json, "json", false, "print the summary as JSON")
	flags.BoolVar(&f.decisions, "decisions", false, "print a line per request: line number, verdict, rule, Retry-After")
	flags.BoolVar(&f.download, "download", false, "download the lists that have URLs, which are otherwise empty")
	addLogFlags(cmd)
	_ = cmd.MarkFlagRequired("config") // fails only for an unknown flag
	cmd.MarkFlagsMutuallyExclusive("decisions", "json")
	cmd.MarkFlagsMutuallyExclusive("decisions", "compare")
	return cmd
}

func (f *replayFlags) run(cmd *cobra.Command, h Host, paths []string) error {
	options, err := f.options(cmd.Context(), h)
	if err != nil {
		return err
	}
	logs, err := openLogs(cmd, paths)
	if err != nil {
		return err
	}
	defer logs.close()
	if err := f.checkPagePath(); err != nil {
		return err
	}

	out := bufio.NewWriter(cmd.OutOrStdout())
	defer out.Flush()
	if f.decisions {
		before, err := logs.linesBefore()
		if err != nil {
			return err
		}
		options.OnDecision = func(e *accesslog.Entry, d replay.Decision) error {
			_, err := fmt.Fprintf(out, "%d\t%s\t%s\t%d\n", before[e.Source]+e.Line, d.Verdict, cmp.Or(d.Rule, "-"), d.RetrySeconds())
			return err
		}
	}
	// Decisions on the same terminal would tear the bar.
	if !f.decisions || !isTerminal(cmd.OutOrStdout()) {
		logs.showProgress(cmd.ErrOrStderr())
	}
	report, err := replay.Run(options, logs.sources)
	logs.endProgress()
	if err != nil {
		return err
	}

	switch {
	case f.decisions:
		for _, warning := range report.Warnings() {
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", warning)
		}
	case f.json:
		encoder := json.NewEncoder(out)
		encoder.SetIndent("", "  ")
		err = encoder.Encode(report)
	default:
		err = report.WriteText(out)
	}
	return cmp.Or(err, out.Flush(), f.writePage(report))
}

func (f *replayFlags) options(ctx context.Context, h Host) (o replay.Options, err error) {
	o = replay.Options{Rules: replay.Rules{Name: f.config}, Policy: f.policy}
	if f.download {
		o.Rules.Download = func(all []*lists.List) error { return download.Once(ctx, all) }
	}
	if o.Rules.Config, err = h.LoadConfig(f.config); err == nil && f.compare != "" {
		o.Compare = &replay.Rules{Name: f.compare, Download: o.Rules.Download}
		o.Compare.Config, err = h.LoadConfig(f.compare)
	}
	return o, err
}

// checkPagePath keeps --html from overwriting a site's page or, where its
// value was forgotten, a log.
func (f *replayFlags) checkPagePath() error {
	info, err := os.Stat(f.html)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	old, err := os.Open(f.html)
	if err != nil {
		return err
	}
	defer old.Close()
	if start, _ := bufio.NewReader(old).Peek(1024); !replay.IsPage(start) {
		return fmt.Errorf("--html %s: the file exists and is not a page that replay wrote, so it is left alone; give another name", f.html)
	}
	return nil
}

func (f *replayFlags) writePage(report *replay.Report) error {
	if f.html == "" {
		return nil
	}
	var page bytes.Buffer
	if err := report.WriteHTML(&page); err != nil {
		return err
	}
	return os.WriteFile(f.html, page.Bytes(), 0o666)
}
