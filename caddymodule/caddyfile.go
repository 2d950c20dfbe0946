package caddymodule

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig/caddyfile"
	"github.com/caddyserver/caddy/v2/caddyconfig/httpcaddyfile"
	"github.com/caddyserver/caddy/v2/modules/caddyhttp"

	"github.com/ccguard/ccguard/internal/language/config"
	"github.com/ccguard/ccguard/internal/language/rulefile"
)

func parseGlobalOption(d *caddyfile.Dispenser, earlier any) (any, error) {
	if earlier != nil {
		d.Next()
		return nil, fmt.Errorf("%s:%d: there is a global `ccguard` block already; merge the two", d.File(), d.Line())
	}
	cfg, err := rulefile.ParseGlobal(d)
	if err != nil {
		return nil, err
	}
	text, err := json.Marshal(cfg)
	return httpcaddyfile.App{Name: moduleName, Value: text}, err
}

func parseDirective(h httpcaddyfile.Helper) (caddyhttp.MiddlewareHandler, error) {
	d, err := rulefile.ParseDirective(h.Dispenser)
	if err != nil {
		return nil, err
	}
	state, err := stateOf(h)
	if err != nil {
		return nil, err
	}
	result := &handler{Policy: d.PolicyName, Inline: d.Inline, ErrorRoutes: d.ErrorRoutes}
	if d.Inline != nil {
		result.Site = state.site(h)
	}
	if err := result.check(state.global.Policies); err != nil {
		return nil, fmt.Errorf("%s: %w", d.Pos, err)
	}
	return result, nil
}

// adaptState is what the directives of one Caddyfile share.
type adaptState struct {
	global config.Config
	blocks map[string][]uintptr // by first address
}

func stateOf(h httpcaddyfile.Helper) (*adaptState, error) {
	if state, ok := h.State[moduleName].(*adaptState); ok {
		return state, nil
	}
	state := &adaptState{blocks: map[string][]uintptr{}}
	h.State[moduleName] = state
	if global, ok := h.Option(moduleName).(httpcaddyfile.App); ok {
		return state, json.Unmarshal(global.Value, &state.global)
	}
	return state, nil
}

// site names the block that holds a directive. Two blocks have one address only
// if they differ in `bind`, and are then numbered.
func (s *adaptState) site(h httpcaddyfile.Helper) string {
	address, block := siteBlock(h, caddy.Log().Named(moduleName))
	if h.IsNamedRoute() {
		return "&(" + address + ")"
	}
	if !slices.Contains(s.blocks[address], block) {
		s.blocks[address] = append(s.blocks[address], block)
	}
	if i := slices.Index(s.blocks[address], block); i > 0 {
		return fmt.Sprintf("%s #%d", address, i+1)
	}
	return address
}
