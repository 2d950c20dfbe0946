// Package suggest writes a rule file that fits the traffic in access logs.
//
// It cuts the log into periods of ten minutes, and calls what one client did
// in one period a visit. It sets aside the visits that look like an attack,
// and puts each limit at a multiple of the busiest of the others.
package suggest

import (
	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/requests/key"
	"github.com/ccguard/ccguard/internal/tools/accesslog"
)

// Suggestion is a rule file, and the reasons to doubt it, which its comments repeat.
type Suggestion struct {
	File     string
	Warnings []string
}

// Run reads the sources, in memory that does not depend on the number of their
// requests or clients. Forwarded addresses are believed from the trusted
// networks and from private ones.
func Run(sources []accesslog.Source, trusted config.Prefixes) (Suggestion, error) {
	clients, err := newClients(trusted)
	if err != nil {
		return Suggestion{}, err
	}
	var (
		view   accesslog.View
		visits survey
	)
	stats, err := accesslog.Read(sources, func(e *accesslog.Entry) error {
		r := view.Request(e)
		if client, known := clients.find(e, &r); known {
			k := key.Network(client, 32, 64)
			clients.Add(k, client, e)
			visits.add(k, e.NameOf(client), e, r.Path())
		}
		return nil
	})
	if err != nil {
		return Suggestion{}, err
	}
	visits.endPeriod()

	f := file{stats: stats, survey: &visits, lesson: learn(&visits), clients: clients}
	return f.write(), nil
}
