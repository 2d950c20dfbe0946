package scenario

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/testbed"
	"github.com/ccguard/ccguard/internal/tests/testbed/geodb"
)

// All returns every scenario in testdata/scenarios.
func All(t testbed.T) []Scenario {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(testbed.Root(t), "testdata", "scenarios", "*.txt"))
	if err != nil || len(files) == 0 {
		t.Fatalf("found no scenario files (%v)", err)
	}
	var all []Scenario
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatalf("%v", err)
		}
		scenarios, err := parse(filepath.Base(file), string(text), func(name string) string { return testbed.Example(t, name) })
		if err != nil {
			t.Fatalf("%v", err)
		}
		all = append(all, scenarios...)
	}
	return all
}

// section is a "==" or "--" line with the lines under it.
type section struct {
	heading string
	line    int
	body    []string
}

func split(text string) []section {
	var sections []section
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimRight(line, " \t\r")
		if strings.HasPrefix(line, "== ") || strings.HasPrefix(line, "-- ") {
			sections = append(sections, section{heading: line, line: i + 1})
		} else if len(sections) > 0 {
			last := &sections[len(sections)-1]
			last.body = append(last.body, line)
		}
	}
	return sections
}

func parse(file, text string, example func(name string) string) ([]Scenario, error) {
	var (
		scenarios []Scenario
		global    string
		files     map[string]string
	)
	for _, sec := range split(text) {
		pos := fmt.Sprintf("%s:%d", file, sec.line)
		if title, ok := strings.CutPrefix(sec.heading, "== "); ok {
			scenarios = append(scenarios, Scenario{Name: strings.TrimSuffix(file, ".txt") + "/" + title})
			global, files = "", map[string]string{}
			continue
		}
		if len(scenarios) == 0 {
			return nil, fmt.Errorf("%s: a scenario starts with == and its title", pos)
		}
		s := &scenarios[len(scenarios)-1]
		body := strings.Join(sec.body, "\n") + "\n"
		load := func(rules string, broken bool) {
			s.Steps = append(s.Steps, Step{Pos: pos, Load: &Load{Rules: global + rules + "trusted_proxies 127.0.0.1\n", Files: files, Broken: broken}})
			files = map[string]string{}
		}
		switch kind, name, _ := strings.Cut(sec.heading[3:], " "); kind {
		case "global":
			global = body
		case "file":
			files[name] = body
		case "geo":
			var err error
			if files[name], err = geodb.Make(geodb.IPinfo, strings.Split(strings.TrimSpace(body), "\n")...); err != nil {
				return nil, fmt.Errorf("%s: %w", pos, err)
			}
		case "policy", "broken":
			load("policy default {\n"+body+"}\n", kind == "broken")
		case "example":
			load(example(name), false)
		case "requests":
			if err := s.addRequests(file, sec); err != nil {
				return nil, err
			}
		default:
			return nil, fmt.Errorf("%s: unknown section %q", pos, kind)
		}
	}
	for _, s := range scenarios {
		if len(s.Steps) == 0 || s.Steps[0].Load == nil || s.Steps[len(s.Steps)-1].Send == nil {
			return nil, fmt.Errorf("%s must start with a policy and end with requests", s.Name)
		}
	}
	return scenarios, nil
}

func (s *Scenario) addRequests(file string, sec section) error {
	var send *Send
	for i, line := range sec.body {
		pos := fmt.Sprintf("%s:%d", file, sec.line+1+i)
		var err error
		switch trimmed := strings.TrimSpace(line); {
		case trimmed == "" || trimmed[0] == '#':
		case line[0] != '\t':
			send, err = parseSend(line)
			s.Steps = append(s.Steps, Step{Pos: pos, Send: send})
		case send == nil:
			err = errors.New("a check must follow a request")
		default:
			err = send.addCheck(trimmed)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", pos, err)
		}
	}
	return nil
}
