// Package doors lists the front doors that a rule file's global lines can open.
// Each program hands the list to its node, which itself imports none of them.
package doors

import (
	"go.uber.org/zap"

	"github.com/ccguard/ccguard/core"
	"github.com/ccguard/ccguard/extauthz"
	"github.com/ccguard/ccguard/internal/forwardauth"
	"github.com/ccguard/ccguard/internal/node"
)

// Servers is the value of node.Options.Servers.
var Servers = map[node.Role]node.NewServer{
	node.ExtAuthz:    func(guard *core.Guard, log *zap.Logger) node.Server { return extauthz.NewServer(guard, log, nil) },
	node.ForwardAuth: func(guard *core.Guard, log *zap.Logger) node.Server { return forwardauth.NewServer(guard, log) },
}
