package cluster

import (
	"crypto/sha1"
	_ "embed"
	"encoding/hex"
	"strings"

	"github.com/ccguard/ccguard/internal/limits/algo"
)

var (
	//go:embed counters.lua
	frameLua string
	//go:embed take.lua
	takeLua string
	//go:embed merge.lua
	mergeLua string
	//go:embed renew.lua
	renewLua string
	//go:embed events.lua
	eventsLua string
	//go:embed known.lua
	knownLua string
	//go:embed handover.lua
	handoverLua string
	//go:embed move.lua
	moveLua string
)

// countersLua is counters.lua with every shared algorithm in it, and algorithmNumbers has their numbers there, by file.
var countersLua, algorithmNumbers = func() (string, map[string]int64) {
	var algorithms strings.Builder
	numbers := map[string]int64{}
	files, _ := algo.Lua.ReadDir(".") // embedded files can always be read
	for i, file := range files {
		source, _ := algo.Lua.ReadFile(file.Name())
		algorithms.WriteString("(function()\n" + string(source) + "end)(),")
		numbers[file.Name()] = int64(i + 1)
	}
	return strings.Replace(frameLua, "ALGORITHMS", algorithms.String(), 1), numbers
}()

// A script starts with "#!lua", so a server that is out of memory or a replica
// refuses it whole, even if it would only read.
type script struct{ source, sha string }

func newScript(source string) script {
	sum := sha1.Sum([]byte(source))
	return script{source, hex.EncodeToString(sum[:])}
}

type scripts struct{ take, merge, renew, events, known, handover, move script }

func newScripts() scripts {
	return scripts{
		newScript(countersLua + takeLua), newScript(countersLua + mergeLua), newScript(countersLua + renewLua),
		newScript(eventsLua), newScript(knownLua), newScript(handoverLua), newScript(moveLua),
	}
}

// An invocation is the keys and arguments of one run of a script.
type invocation struct{ keys, args []string }
