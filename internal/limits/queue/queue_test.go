package queue

import (
	"fmt"
	"slices"
	"testing"
)

func TestEachPolicyLeavesPlacesForTheNextUpTo512(t *testing.T) {
	var q Queue
	got := make([]int, 5)
	for policy := range got {
		for q.Join(0, fmt.Sprint(policy), []Turn{{Due: 1, Global: true}}) != nil {
			got[policy]++
		}
	}
	if want := []int{448, 56, 7, 1, 0}; !slices.Equal(got, want) || q.Len(0) != 512 {
		t.Errorf("the policies got %v, want %v", got, want)
	}
}
