package algo

import (
	"slices"

	"github.com/ccguard/ccguard/internal/limits/table"
)

// Mark is a number of requests at one time. A list of them, oldest first, is
// the form in which the counts of a Window or a Log are compared with others.
type Mark struct {
	At int64
	N  int
}

// Marks returns the sub-windows that count, each at its start.
func (w Window) Marks(s table.State, now int64) (marks []Mark) {
	newest, oldest := w.locate(s, now)
	w.eachCount(s, func(age, n int) {
		if age <= oldest {
			marks = append(marks, Mark{w.Start(newest - int64(age)), n})
		}
	})
	slices.Reverse(marks)
	return marks
}

// Marks returns the requests in the window.
func (l Log) Marks(s table.State, now int64) []Mark {
	st, marks := stamps(s), make([]Mark, l.Used(s, now))
	for i := range marks {
		marks[i] = Mark{st.at(st.len() - len(marks) + i), 1}
	}
	return marks
}

// Greater merges two views of the same requests. Since any time, the result
// has as many as the view that has more. So a request that is in both counts
// once, even if they differ on its time.
func Greater(a, b []Mark) (merged []Mark) {
	var inA, inB, counted int
	for len(a)+len(b) > 0 {
		var at int64
		if i, j := len(a)-1, len(b)-1; j < 0 || i >= 0 && a[i].At >= b[j].At {
			at, inA, a = a[i].At, inA+a[i].N, a[:i]
		} else {
			at, inB, b = b[j].At, inB+b[j].N, b[:j]
		}
		if n := max(inA, inB) - counted; n > 0 {
			merged, counted = append(merged, Mark{at, n}), counted+n
		}
	}
	slices.Reverse(merged)
	return merged
}
