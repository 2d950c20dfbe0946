package lists

import (
	"net/netip"
	"os"
	"strings"
	"testing"
	"time"
)

// followed is a deny file that starts out with 192.0.2.1.
type followed struct {
	*testing.T
	path    string
	list    *Addresses
	library *Library
}

func follow(t *testing.T, otherFiles ...string) followed {
	path := listFile(t, "192.0.2.1\n")
	library := new(Library)
	list, err := library.Addresses(nil, nil, nil, append(otherFiles, path))
	if err != nil {
		t.Fatal(err)
	}
	return followed{t, path, list, library}
}

// looks refreshes once for each letter: - nothing, c changed, e error, b both.
func (f followed) looks(want string) {
	f.Helper()
	got := ""
	for range want {
		var changed, failed bool
		for _, l := range f.library.All() {
			listChanged, err := l.Refresh()
			changed, failed = changed || listChanged, failed || err != nil
		}
		got += map[[2]bool]string{{false, false}: "-", {true, false}: "c", {false, true}: "e", {true, true}: "b"}[[2]bool{changed, failed}]
	}
	if got != want {
		f.Fatalf("refreshes gave %s, want %s", got, want)
	}
}

func (f followed) denies(want ...string) {
	f.Helper()
	var got []string
	for _, a := range []string{"192.0.2.1", "192.0.2.2", "192.0.2.3", "200.0.0.1"} {
		if f.list.Lookup(netip.MustParseAddr(a)) == Denied {
			got = append(got, a)
		}
	}
	if strings.Join(got, " ") != strings.Join(want, " ") {
		f.Fatalf("denied: %v, want %v", got, want)
	}
}

func (f followed) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func TestAChangeIsReadOnceItHasSettled(t *testing.T) {
	f := follow(t)
	f.looks("--")
	write(t, f.path, "192.0.2.2/32\n")
	f.looks("-c--")
	f.denies("192.0.2.2")
}

func TestADownloadInProgressIsLeftAlone(t *testing.T) {
	f := follow(t)
	write(t, f.path, "")
	f.looks("---")
	write(t, f.path, "192.0.2.2/3") // an eighth of the internet, if it were read
	f.looks("-")
	f.denies("192.0.2.1")
	write(t, f.path, "192.0.2.2/32\n")
	f.looks("-c")
	f.denies("192.0.2.2")
}

func TestAFileThatStallsHalfWrittenKeepsTheList(t *testing.T) {
	whole := "192.0.2.1\n192.0.2.30\n" + strings.Repeat("198.51.100.0/24\n", 20) + "192.0.2.2\n"
	for _, half := range []string{"", whole[:19], whole[:21], "# new\n" + whole[:19], "203.0.113.0/2"} {
		f := follow(t)
		write(t, f.path, whole)
		f.looks("-c")
		write(t, f.path, half)
		if half == "" {
			f.looks("--")
		}
		f.looks("-e--")
		f.denies("192.0.2.1", "192.0.2.2")
		write(t, f.path, whole+"192.0.2.3\n")
		f.looks("-c")
	}
}

func TestAPersonsEditsAreNotTakenForHalfWritten(t *testing.T) {
	f := follow(t)
	for _, text := range []string{"192.0.2.1\n192.0.2.2\n192.0.2.3\n", "192.0.2.1\n192.0.2.2\n", "192.0.2.1", "10.0.0.0/8", "\n", "192.0.2.3"} {
		write(t, f.path, text)
		f.looks("-c")
	}
	f.must(os.Rename(listFile(t, ""), f.path))
	f.looks("---c-")
	f.denies()
}

func TestProxiesLoseTheirLastLineOnlyByARename(t *testing.T) {
	path, library := listFile(t, "192.0.2.1\n192.0.2.2\n"), new(Library)
	list, err := library.Proxies(nil, []string{path})
	f := followed{t, path, list, library}
	f.must(err)
	write(t, path, "192.0.2.1\n")
	f.looks("-e-")
	f.must(os.Rename(listFile(t, "192.0.2.1\n"), path))
	f.looks("-c")
}

func TestAMissingFileKeepsTheListAndIsReportedOnce(t *testing.T) {
	f := follow(t)
	f.must(os.Remove(f.path))
	f.looks("---e---")
	f.denies("192.0.2.1")
	write(t, f.path, "192.0.2.2\n")
	f.looks("-c")
	f.denies("192.0.2.2")
}

func TestEachBadVersionIsReportedOnceAndKeepsTheList(t *testing.T) {
	f := follow(t)
	for _, text := range []string{"192.0.2.2\nnonsense\n", "192.0.2.2\nmore nonsense\n"} {
		write(t, f.path, text)
		f.looks("-e--")
		f.denies("192.0.2.1")
	}
}

func TestABadFileDoesNotHoldUpAnother(t *testing.T) {
	other := listFile(t, "192.0.2.3\n")
	f := follow(t, other)
	write(t, other, "nonsense")
	write(t, f.path, "192.0.2.2/32\n")
	f.looks("-b-")
	f.denies("192.0.2.2", "192.0.2.3")
}

func TestChangesThatKeepTheSizeAreSeen(t *testing.T) {
	f := follow(t)
	then := time.Unix(1e9, 0)
	f.must(os.Chtimes(write(t, f.path, "192.0.2.2\n"), then, then))
	f.looks("-c")

	// A link that points elsewhere, as in a Kubernetes volume, to a file of the same size and time.
	target := listFile(t, "192.0.2.3\n")
	f.must(os.Chtimes(target, then, then))
	f.must(os.Symlink(target, f.path+".new"))
	f.must(os.Rename(f.path+".new", f.path))
	f.looks("-c")
	f.denies("192.0.2.3")
}

func TestValuesFollowTheirFileUnderLookups(t *testing.T) {
	path := listFile(t, "always\nold\n")
	list, err := new(Library).Values(path, "", strings.Clone)
	if err != nil {
		t.Fatal(err)
	}
	write(t, path, "always\nnewer\n")
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 2 {
			if _, err := list.list.Refresh(); err != nil {
				t.Error(err)
			}
		}
	}()
	for range 1000 {
		if !list.Contains("always") {
			t.Error("a value of both versions went missing")
		}
	}
	<-done
	if list.Contains("old") || !list.Contains("newer") {
		t.Error("the old version is still in force")
	}
}
