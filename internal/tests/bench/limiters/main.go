// Command limiters measures the engine in process, beside other Go rate
// limiters, and prints Markdown tables. Arguments name the tables; the default is all.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/pprof"
	"slices"
)

var (
	rounds  = flag.Int("rounds", 7, "timed rounds for each median")
	profile = flag.String("cpuprofile", "", "write a CPU profile to this `file`")
)

func main() {
	flag.Parse()
	if *profile != "" {
		if pprof.StartCPUProfile(must(os.Create(*profile))) == nil {
			defer pprof.StopCPUProfile()
		}
	}
	for _, table := range []struct {
		name string
		run  func()
	}{{"known", knownClients}, {"speed", speed}, {"global", globalKey}, {"rules", ruleScaling}, {"keys", keyScaling}, {"memory", memory}, {"churn", churn}} {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), table.name) {
			fmt.Printf("\n### %s\n\n", table.name)
			table.run()
		}
	}
}
