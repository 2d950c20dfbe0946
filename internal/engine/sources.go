package engine

import (
	"fmt"
	"slices"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/reload"
	"github.com/ccguard/ccguard/internal/requests/geo"
	"github.com/ccguard/ccguard/internal/requests/request"
)

// findSources connects the policy to geo_db, ja4_header and resolver. It fails if the policy
// reads what no database has, since its rules would then quietly fit nobody, or everybody.
func (p *Policy) findSources(g *Generation) error {
	cfg := p.config
	for field, kind := range [...]request.Kind{geo.Country: request.Country, geo.ASN: request.ASN} {
		if !cfg.Reads(kind) || g.Geo().Has(geo.Field(field)) {
			continue
		}
		var rule *config.Rule
		if i := slices.IndexFunc(cfg.Rules, func(r config.Rule) bool { return r.Reads(kind) }); i >= 0 {
			rule = &cfg.Rules[i]
		}
		return reload.Located(cfg, rule, fmt.Errorf("no database gives a client's %v; name an MMDB file that does in the global line `geo_db <path>…`", request.Part{Kind: kind}))
	}
	if header := g.Config().JA4Header; g.Geo() != nil || header != "" || cfg.Reads(request.JA4) || cfg.MatchesCrawlers() {
		p.sources = &request.Sources{Geo: g.Geo(), JA4Header: request.HeaderName(header), Crawlers: p.engine.options.Crawlers}
	}
	return nil
}

// RefreshGeo reads the files of geo_db that have changed.
func (e *Engine) RefreshGeo() {
	if g := e.Current(); g != nil {
		if changed, err := g.Geo().Refresh(); changed || err != nil {
			e.emit(Event{Kind: EventGeo, Err: err})
		}
	}
}
