// Package dist tests what `make dist` writes, and the chart. `make test-dist` runs it.
package dist
