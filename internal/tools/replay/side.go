package replay

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
	"github.com/ccguard/ccguard/internal/tools/sandbox"
)

// listsRule stands for the deny lists wherever rules are named. No rule can have this name.
const listsRule = "(deny list)"

// side plays one rule file and adds up its verdicts.
type side struct {
	*player
	config *config.Config
	totals Result
}

func newSide(rules Rules, policy string, start time.Time) (s *side, err error) {
	s = &side{config: rules.Config}
	events := sandbox.Options{OnBan: func(rule string) { s.rule(rule).Bans++ }, OnAttack: func() { s.totals.Attacks++ }}
	if s.player, err = newPlayer(rules, policy, start, events); err != nil {
		return nil, err
	}
	s.totals = Result{Config: rules.Name, Policy: s.Policy().Name, Rules: []RuleResult{}}
	for _, r := range s.Policy().Rules {
		s.totals.Rules = append(s.totals.Rules, RuleResult{Name: r.Name, Limit: describe(r), Terms: terms(r.WithDefaults(), s.Policy().Shadow),
			shadow: r.Shadow || s.Policy().Shadow})
	}
	for _, list := range s.Lists() {
		if _, loaded := list.Size(); !loaded {
			s.totals.NotDownloaded = append(s.totals.NotDownloaded, list.Name())
		}
	}
	return s, nil
}

func describe(r config.Rule) string {
	if r.Algorithm == "" {
		return r.WithDefaults().Action + " all"
	}
	text := strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Algorithm, r.Rate, cmp.Or(r.Part, r.Timezone)))
	if r.Burst > 0 {
		text += fmt.Sprintf(" burst %d", r.Burst)
	}
	return text
}

func terms(r config.Rule, shadowPolicy bool) string {
	var all []string
	add := func(set bool, term string) {
		if set {
			all = append(all, term)
		}
	}
	add(r.Algorithm != "", "key "+strings.Join(r.Key, " "))
	add(r.Algorithm != "", r.Action)
	add(len(r.Match) > 0, "if matched")
	add(len(r.Costs) > 0, fmt.Sprint("costs up to ", r.LargestCost()))
	add(r.When != "", "when "+r.When)
	add(len(r.CountStatus) > 0, "counts "+strings.Join(r.CountStatus, " "))
	if r.Ban != nil {
		add(true, "ban "+r.Ban.Duration.String())
	}
	add(r.Shadow || shadowPolicy, "shadow")
	return strings.Join(all, ", ")
}

func (s *side) play(e *accesslog.Entry) Decision {
	d := s.player.play(e)
	s.totals.Verdicts.add(d.Verdict)
	if e.Referer != "" && (d.Verdict == core.Reject || d.Shadow == core.Reject) {
		s.rule(d.Rule).referred = true
	}
	switch {
	case d.Verdict.Refuses():
		s.totals.Refused++
		s.rule(ruleOf(d)).Refused++
	case d.Shadow.Refuses():
		s.totals.Shadowed++
		s.rule(ruleOf(d)).Shadowed++
	case d.Verdict == core.Delay:
		s.rule(d.Rule).Delayed++
	}
	return d
}

// ruleOf names what refused a request, or would have.
func ruleOf(d Decision) string {
	if d.Rule == "" && (d.Verdict == core.Denied || d.Shadow == core.Denied) {
		return listsRule
	}
	return d.Rule
}

func (s *side) rule(name string) *RuleResult {
	i := slices.IndexFunc(s.totals.Rules, func(r RuleResult) bool { return r.Name == name })
	if i < 0 {
		i, s.totals.Rules = len(s.totals.Rules), append(s.totals.Rules, RuleResult{Name: name})
	}
	return &s.totals.Rules[i]
}

func (s *side) result(c coverage, layout *accesslog.Layout) Result {
	s.totals.Gaps = gaps(s.config, s.Policy(), c, layout, s.totals.Rules)
	return s.totals
}
