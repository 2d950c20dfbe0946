package main

import (
	"bufio"
	"fmt"
	"io"
	"math/rand/v2"
	"time"
)

// perSecond is the pace of the log. At this pace 1M lines span half an hour,
// several times the longest window of the rules.
const perSecond = 500

// writeLog writes a combined log in which visitors keep coming from new
// addresses, sixteen addresses guess passwords, and lines are up to 3 s late.
func writeLog(w io.Writer, lines int) error {
	random := rand.New(rand.NewPCG(1, 2))
	start := time.Date(2025, 10, 1, 0, 0, 0, 0, time.UTC)
	out := bufio.NewWriterSize(w, 1<<16)
	for i := range lines {
		// A visitor makes about ten requests, among two thousand others.
		client, status := 16+i/10+random.IntN(2000), 200
		var request string
		switch kind := random.IntN(10); kind {
		case 0:
			client, request, status = random.IntN(16), "POST /login", 401
		case 1, 2, 3:
			request = fmt.Sprintf("GET /article/%d?ref=feed", random.IntN(5000))
		default:
			request = fmt.Sprintf("GET /static/%d.png", random.IntN(200))
		}
		at := start.Add(time.Duration(i/perSecond-random.IntN(4)) * time.Second)
		_, err := fmt.Fprintf(out, `100.%d.%d.%d - - [%s] "%s HTTP/1.1" %d %d "https://example.com/" `+
			`"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/%d.0.0.0 Safari/537.36"`+"\n",
			64+client>>16&63, client>>8&255, client&255, at.Format("02/Jan/2006:15:04:05 -0700"), request, status, random.IntN(50000), 120+client%20)
		if err != nil {
			return err
		}
	}
	return out.Flush()
}
