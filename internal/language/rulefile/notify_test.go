package rulefile_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/language/rulefile"
)

func TestNotifyIsCheckedAndNeverRepeated(t *testing.T) {
	t.Setenv("GOOD", "https://chat.example/s3cr3t")
	t.Setenv("BAD", "chat.example/s3cr3t")
	for lines, want := range map[string]string{
		"notify {env.GOOD} {\nformat slack\n}\nnotify http://alerts.example/s3cr3t": "",
		"notify ftp://chat.example/s3cr3t":                                          "rules.conf:1: notify: this is not a webhook's URL",
		"notify https://chat.example/s3cr3t%zz":                                     "rules.conf:1: notify: this is not a webhook's URL",
		"notify {env.BAD}":                                                          "rules.conf:1: notify: this is not a webhook's URL",
		"notify {env.UNSET_HERE}":                                                   "is empty or not set",
		"notify {file.s3cr3t}":                                                      "looks like a reference",
		"notify https://chat.example/s3cr3t slack":                                  "its settings go in a block",
		"notify {env.GOOD} {\nformat teams\n}":                                      "rules.conf:2: notify: format cannot be",
		strings.Repeat("notify {env.GOOD}\n", 17):                                   "at most 16",
	} {
		cfg, err := rulefile.Parse("rules.conf", []byte(lines))
		for i := 0; err == nil && i < len(cfg.Notify); i++ {
			_, err = cfg.Notify[i].Reveal()
		}
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) || strings.Contains(fmt.Sprintf("%v %+v", err, cfg), "s3cr3t") {
			t.Errorf("%s: got %v, want %q", lines, err, want)
		}
	}
}
