package notify

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/node/incidents"
	"github.com/ccguard/ccguard/internal/stats/marks"
)

// These keep a message under Discord's 2,000 characters.
const marksShown, markLength = 5, 100

// message is the body in the format json.
type message struct {
	Event   string `json:"event"`
	Summary string `json:"summary"`
	// Node is the name of the host whose figures these are.
	Node string `json:"node"`
	// Omitted counts the attacks since the last message that the cap left untold.
	Omitted  int                `json:"omitted,omitempty"`
	Incident incidents.Incident `json:"incident"`
}

type slackMessage struct {
	Text        string `json:"text"`
	UnfurlLinks bool   `json:"unfurl_links"`
}

type discordMessage struct {
	Content         string `json:"content"`
	AllowedMentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
}

// Event names the news of an incident in its present state. Its end is named like its start, whatever it has turned out to be.
func Event(i *incidents.Incident) string {
	kind := string(cmp.Or(i.FirstKind, incidents.Attack))
	if i.State == incidents.Running {
		return kind + "_started"
	}
	return kind + "_ended"
}

var slackEscapes = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;")

func (m *message) encode(format string) ([]byte, error) {
	switch format {
	case config.FormatSlack:
		return json.Marshal(slackMessage{Text: slackEscapes.Replace(m.chat())})
	case config.FormatDiscord:
		return json.Marshal(discordMessage{Content: m.chat()})
	}
	return json.Marshal(m)
}

// active fits whatever a chat could make a mention, a link or the end of a code span from. Chats link
// a bare domain even in code, so that includes dots, and a rule could not be pasted from there.
var active = regexp.MustCompile(`[^\w /*"=,;()!^\\-]`)

func (m *message) chat() string {
	i, lines := &m.Incident, []string{m.Summary}
	for _, mark := range i.Marks[:min(len(i.Marks), marksShown)] {
		lines = append(lines, fmt.Sprintf("• `%.*s`: %s of the attack, %s of ordinary requests",
			markLength, active.ReplaceAllString(mark.Matcher, "·"), marks.Percent(mark.Attack), marks.Percent(mark.Ordinary)))
	}
	shows := "the account"
	if i.Rule != nil {
		shows = fmt.Sprintf("a rule that fits %s of the attack and %s of ordinary requests", marks.Percent(i.Rule.Attack), marks.Percent(i.Rule.Ordinary))
	}
	lines = append(lines, fmt.Sprintf("`ccguard incidents %s` on %s shows %s.", i.ID, m.Node, shows))
	if i.Kind == incidents.Outage || i.Kind == incidents.Crowd {
		lines = append(lines, i.Next())
	}
	if m.Omitted > 0 {
		lines = append(lines, fmt.Sprintf("Earlier incidents that were not posted, since there were too many: %d.", m.Omitted))
	}
	return strings.Join(lines, "\n")
}
