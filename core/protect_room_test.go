package core_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

const onePlace = "protect {max_concurrency 1}"

func (s *protectedSite) occupy(d time.Duration) {
	s.clients.Go(func() { s.do(request(999, "/occupy", d)) })
	time.Sleep(time.Millisecond)
}

// ask is a page request with a ticket, which may be empty. It returns the ticket of the answer.
func (s *protectedSite) ask(client int, ticket string) (string, *httptest.ResponseRecorder) {
	r := page(client, "/", 40*time.Millisecond)
	r.Header.Set("Cookie", ticket)
	w := s.do(r)
	ticket, _, _ = strings.Cut(w.Header().Get("Set-Cookie"), ";")
	return ticket, w
}

func TestTheOldestTicketGoesFirstAndOnlyForItsHolder(t *testing.T) {
	protected(t, 1, onePlace, func(s *protectedSite) {
		const borrower = 5
		s.occupy(10 * time.Second)
		end := time.Now().Add(10 * time.Second)
		tickets := map[int]string{}
		for client := 1; client < borrower; client++ {
			tickets[client], _ = s.ask(client, "")
		}
		tickets[borrower] = tickets[1]
		time.Sleep(time.Until(end) - 500*time.Millisecond)
		var mu sync.Mutex
		var order []int
		var all sync.WaitGroup
		for _, client := range []int{borrower, 3, 1, 4, 2} {
			all.Go(func() {
				s.ask(client, tickets[client])
				mu.Lock()
				defer mu.Unlock()
				order = append(order, client)
			})
			time.Sleep(time.Millisecond)
		}
		all.Wait()
		// The borrower walks in, and that lane has the first turn of a new queue.
		if !slices.Equal(order, []int{borrower, 1, 2, 3, 4}) {
			s.Errorf("served in the order %v", order)
		}
	})
}

func TestWaitingCostsNothingAndReloadingKeepsTheTicket(t *testing.T) {
	protected(t, 1, onePlace, func(s *protectedSite) {
		s.occupy(5 * time.Minute)
		ticket, w := s.ask(1, "")
		if again, _ := s.ask(1, ticket); ticket == "" || again != ticket {
			s.Errorf("an early reload turned the ticket %q into %q", ticket, again)
		}
		for range 40 {
			seconds, _ := strconv.Atoi(w.Header().Get("Retry-After"))
			time.Sleep(time.Duration(seconds) * time.Second)
			// A client that had become heavy would be offered no challenge.
			if ticket, w = s.ask(1, ticket); w.Code != http.StatusTooManyRequests || w.Header().Get("Ccguard-Challenge") == "" || w.Header().Get("Cache-Control") != "no-store" {
				s.Fatalf("got %d %v", w.Code, w.Header())
			}
		}
		s.together(100, func(int) *http.Request {
			r := page(1, "/", time.Millisecond)
			r.Header.Set("Cookie", ticket)
			return r
		})
		if _, w = s.ask(1, ticket); !strings.Contains(w.Body.String(), "You are in line") {
			s.Error("a ticket can be used a hundred times at no cost")
		}
	})
}

func TestProgramsAreToldLongerAndDifferentWaitsAsMoreAreRefused(t *testing.T) {
	protected(t, 1, onePlace, func(s *protectedSite) {
		s.occupy(time.Minute)
		told := func(client int) int {
			w := s.do(request(client, "/api", time.Millisecond))
			if w.Header().Get("Set-Cookie") != "" {
				s.Error("a program was given a ticket")
			}
			seconds, _ := strconv.Atoi(w.Header().Get("Retry-After"))
			return seconds
		}
		first := told(1)
		s.together(500, func(i int) *http.Request { return request(firstBot+i, "/api", time.Millisecond) })
		var later []int
		for i := range 12 {
			later = append(later, told(2+i))
		}
		if first > 3 || slices.Min(later) < 20 || slices.Min(later) == slices.Max(later) {
			s.Errorf("the first was told %d s, and later ones %v", first, later)
		}
	})
}
