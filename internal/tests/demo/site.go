package main

import (
	"fmt"
	"net/http"
	"time"
)

// A request waits for one of the site's workers, and takes it for its cost.
const (
	workers              = 4
	pageCost, searchCost = 40 * time.Millisecond, 400 * time.Millisecond
)

const page = `<!doctype html>
<meta http-equiv="refresh" content="2">
<link rel="icon" href="data:,">
<title>A small slow site</title>
<body style="font: 1.2em/1.5 system-ui; max-width: 36em; margin: 3em auto">
<h1>A small slow site</h1>
<p>This page was served at <b>%s</b>, after waiting <b>%v</b> for one of %d workers. It reloads every two seconds.
<p>An <a href="/">ordinary page</a> takes a worker for %v, and a <a href="/search?q=you">search</a> for %v.
`

func slowSite() http.Handler {
	busy := make(chan struct{}, workers)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		arrived, cost := time.Now(), pageCost
		if r.URL.Path == "/search" {
			cost = searchCost
		}
		select {
		case busy <- struct{}{}:
		case <-r.Context().Done():
			return
		}
		waited := time.Since(arrived).Round(time.Millisecond)
		time.Sleep(cost)
		<-busy
		fmt.Fprintf(w, page, time.Now().Format(time.TimeOnly), waited, workers, pageCost, searchCost)
	})
}
