package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

// The repository. Its files decide the cost of a snapshot, its commits that of
// blame, and what a release rewrites that of a large diff and of the log of src.
const (
	folders, filesInFolder, fileLines = 68, 40, 500
	releases, commitsInRelease        = 80, 25
	rewrittenFiles                    = 20
	// Every commit changes one of this many lines of main.c.
	mainLines = 400
)

var (
	cgitDiff     = &route{target: "/project/diff/?id=v{id}", ids: releases, want: "files changed", whole: endsPage}
	cgitBlame    = &route{target: "/project/blame/main.c?id=v80~{id}", ids: 500, want: "class='blame", whole: endsPage}
	cgitLog      = &route{target: "/project/log/src?id=v80~{id}", ids: 500, want: "[next]", whole: endsPage}
	cgitSnapshot = &route{target: "/project/snapshot/project-{id}.tar.gz", ids: releases, want: "\x1f\x8b", whole: endsArchive}
	cgit         = &application{
		start: startCgit,
		pages: []*route{
			{target: "/project/tree/src/{id}", ids: folders - 1, want: "src/{id}/0.c", whole: endsPage},
			{target: "/project/tree/src/1/{id}.c", ids: filesInFolder - 1, want: "class='blob'", whole: endsPage},
			{target: "/project/commit/?id=v{id}~1", ids: releases, want: "1 files changed", whole: endsPage},
		},
		assets: []*route{asset("/cgit.css", "div#cgit"), asset("/cgit.png", "IEND")},
		calls:  []*route{{target: "/project/plain/src/2/{id}.c", ids: filesInFolder - 1, accept: acceptAny, want: lastLine}},
	}
)

// endsArchive looks for the size of a whole tar file in gzip's trailer.
// Unpacking it would take the guard's core.
func endsArchive(body []byte) bool {
	const tarRecord = 10240
	return len(body) > 1<<20 && binary.LittleEndian.Uint32(body[len(body)-4:])%tarRecord == 0
}

const cgitConfig = `virtual-root=/
snapshots=tar.gz
enable-blame=1
enable-follow-links=1
enable-log-filecount=1
enable-log-linecount=1
repo.url=project
repo.path=%s
`

func startCgit(h host) string {
	recipe := fmt.Sprint(folders, filesInFolder, fileLines, releases, commitsInRelease, rewrittenFiles, mainLines)
	repository := h.cached("repository", recipe, func(dir string) { createRepository(h, dir) })
	dir := h.TempDir()
	socket := filepath.Join(dir, "cgi.sock")
	config := testbed.WriteFile(h, filepath.Join(dir, "cgitrc"), fmt.Sprintf(cgitConfig, repository))
	h.start(testbed.Command{
		Path: h.installed("debian/usr/sbin/fcgiwrap"), Args: []string{"-c", "8", "-s", "unix:" + socket},
		Env: []string{h.debianEnv(), "CGIT_CONFIG=" + config},
	})
	return h.serveFastCGI(socket, h.installed("debian/usr/share/cgit"),
		fmt.Sprintf("fastcgi_param PATH_INFO $uri; fastcgi_param SCRIPT_FILENAME %q;", h.installed("debian/usr/lib/cgit/cgit.cgi")))
}

func createRepository(h host, dir string) {
	git := func(input io.Reader, args ...string) {
		command := exec.Command(testbed.Program(h, "git"), append([]string{"--git-dir", dir}, args...)...)
		command.Stdin, command.Env = input, []string{"GIT_CONFIG_NOSYSTEM=1", "PATH=" + os.Getenv("PATH")}
		if output, err := command.CombinedOutput(); err != nil {
			h.Fatalf("git %s: %v\n%s", args[0], err, output)
		}
	}
	git(nil, "init", "--bare", "--initial-branch=master")
	history, writer := io.Pipe()
	defer history.Close()
	go func() { writer.CloseWithError(writeHistory(writer)) }()
	git(history, "fast-import", "--quiet")
}

const lastLine = "/* end */\n"

// writeHistory writes the input of git fast-import.
func writeHistory(to io.Writer) error {
	w := bufio.NewWriter(to)
	random := rand.New(rand.NewPCG(1, 1))
	lines := func(count int) []string {
		made := make([]string, count)
		for i := range made {
			made[i] = fmt.Sprintf("\tvalue_%x = convert_%x(state->field_%x, %d);\n", random.IntN(4096), random.IntN(256), random.IntN(4096), random.IntN(1e6))
		}
		return made
	}
	data := func(text string) { fmt.Fprintf(w, "data %d\n%s\n", len(text), text) }
	write := func(path string, lines []string) {
		fmt.Fprintf(w, "M 644 inline %s\n", path)
		data(strings.Join(lines, "") + lastLine)
	}
	rewrite := func(first, count int) {
		for n := first; n < first+count; n++ {
			write(fmt.Sprintf("src/%d/%d.c", n/filesInFolder, n%filesInFolder), lines(fileLines))
		}
	}
	program := lines(mainLines)
	for commit := range releases*commitsInRelease + 1 {
		fmt.Fprintf(w, "commit refs/heads/master\ncommitter Drill <drill@site.example> %d +0000\n", 1_500_000_000+3600*commit)
		data(fmt.Sprint("Change ", commit))
		program[random.IntN(mainLines)] = lines(1)[0]
		write("main.c", program)
		switch release := commit / commitsInRelease; {
		case commit == 0:
			rewrite(0, folders*filesInFolder)
		case commit%commitsInRelease == 0:
			rewrite(filesInFolder+release*rewrittenFiles, rewrittenFiles)
			fmt.Fprintf(w, "\nreset refs/tags/v%d\nfrom refs/heads/master\n\n", release)
		}
	}
	return w.Flush()
}
