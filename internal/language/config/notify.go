package config

import (
	"cmp"
	"net/url"
)

// The formats of a notification.
const (
	FormatJSON    = "json"
	FormatSlack   = "slack"
	FormatDiscord = "discord"
)

const maxNotify = 16

// Notify is a webhook that hears of the start and the end of each attack.
type Notify struct {
	URL Secret `json:"url"`
	// "json" (default), "slack" or "discord".
	Format string `json:"format,omitempty"`
	Pos    Pos    `json:"-"`
}

func (c *Config) validateNotify() error {
	for i, n := range c.Notify {
		err := cmp.Or(n.URL.validate("the URL"), choice("format", n.Format, FormatJSON, FormatSlack, FormatDiscord))
		if i >= maxNotify {
			err = fault("", "a configuration holds at most %d of these lines", maxNotify)
		} else if err == nil && !envReference.MatchString(string(n.URL)) {
			err = checkWebhook(string(n.URL))
		}
		if err != nil {
			return inside(n.Pos, "notify", err)
		}
	}
	return nil
}

// Reveal returns the URL with environment variables filled in. No error repeats it.
func (n Notify) Reveal() (string, error) {
	address, err := n.URL.Reveal()
	if err != nil {
		return "", inside(n.Pos, "notify", fault("", "%v", err))
	}
	return address, inside(n.Pos, "notify", checkWebhook(address))
}

func checkWebhook(address string) error {
	if u, err := url.Parse(address); err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return fault("", "this is not a webhook's URL; write one that starts with https:// or http://")
	}
	return nil
}
