package cluster

import (
	"crypto/sha1"
	_ "embed"
	"encoding/hex"
)

var (
	//go:embed counters.lua
	countersLua string
	//go:embed take.lua
	takeLua string
	//go:embed merge.lua
	mergeLua string
	//go:embed ledger.lua
	ledgerLua string
)

// A script starts with "#!lua", so a server that is out of memory or a replica
// refuses it whole, even if it would only read.
type script struct{ source, sha string }

func newScript(source string) script {
	sum := sha1.Sum([]byte(source))
	return script{source, hex.EncodeToString(sum[:])}
}

type scripts struct{ take, merge, ledger script }

func newScripts() scripts {
	return scripts{newScript(countersLua + takeLua), newScript(countersLua + mergeLua), newScript(ledgerLua)}
}

// An invocation is the keys and arguments of one run of a script.
type invocation struct{ keys, args []string }
