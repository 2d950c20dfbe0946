package lists

import (
	"net/netip"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestAListIsLoadedOnceForAllThatNameIt(t *testing.T) {
	library, path := new(Library), listFile(t, "192.0.2.0/24\n")
	var sites []*Addresses
	for i := range 200 {
		own := netip.PrefixFrom(netip.AddrFrom4([4]byte{192, 0, 2, byte(i)}), 32)
		site, err := library.Addresses([]netip.Prefix{own}, nil, nil, []string{path})
		if err != nil {
			t.Fatal(err)
		}
		sites = append(sites, site)
		if i == 0 {
			write(t, path, "nonsense, if it were read again")
		}
	}
	for i, site := range sites {
		want := Denied
		if i == 7 {
			want = Allowed
		}
		if got := site.Lookup(netip.MustParseAddr("192.0.2.7")); got != want {
			t.Errorf("site %d: got %v, want %v", i, got, want)
		}
	}
	if _, err := library.Successor().Addresses(nil, nil, nil, []string{path}); err == nil || len(library.All()) != 1 {
		t.Errorf("%d lists, and a reload gave %v", len(library.All()), err)
	}
}

func TestListsPastTheLimitAreRefused(t *testing.T) {
	library := new(Library)
	for i := range maxLists + 1 {
		if _, err := library.Members("http://127.0.0.1:1/" + strconv.Itoa(i)); (err != nil) != (i == maxLists) {
			t.Fatalf("list %d: %v", i, err)
		}
	}
}

func TestNoLoadFailsWhileFilesAreRenamedIntoPlace(t *testing.T) {
	path := listFile(t, "192.0.2.1\n")
	done := make(chan struct{})
	go func() {
		defer close(done)
		for range 500 {
			if err := os.WriteFile(path+".new", []byte("192.0.2.1\n"), 0o600); err != nil || os.Rename(path+".new", path) != nil {
				t.Error("the file was not replaced", err)
			}
		}
	}()
	for {
		select {
		case <-done:
			return
		default:
		}
		if _, err := new(Library).Members(path); err != nil {
			t.Error(err)
		}
	}
}

func TestAMemberIsOnePartOfADocument(t *testing.T) {
	path := listFile(t, `{"hooks":["192.0.2.1"],"web":{"hooks":["192.0.2.2"]},"one":"192.0.2.3","keys":["AAAA"]}`)
	write(t, path+"#2", "192.0.2.4")
	for suffix, want := range map[string]string{"": "12", "#hooks": "1", "#web": "2", "#one": "3", "#2": "4"} {
		list, err := new(Library).Members(path + suffix)
		if err != nil {
			t.Fatal(err)
		}
		for _, digit := range "1234" {
			if listed := list.Lookup(netip.MustParseAddr("192.0.2."+string(digit))) == Allowed; listed != strings.ContainsRune(want, digit) {
				t.Errorf("%q: 192.0.2.%c listed: %v", suffix, digit, listed)
			}
		}
	}
	for location, want := range map[string]string{path + "#hook": `the members are "hooks, web, one, keys"`, path + "#keys": "no addresses", path + "#2#x": "not JSON"} {
		if _, err := new(Library).Members(location); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestARangeListsItsAddressesAndNoOthers(t *testing.T) {
	at := func(n int) netip.Addr { return addr4(uint32(n) - 20) } // both ends of the address space
	for first := range 40 {
		for last := first; last < 40 && (first < 20) == (last < 20); last++ {
			networks, _ := parseEntry(at(first).String() + "-" + at(last).String()).appendTo(nil)
			table := newTable(networks)
			for n := range 40 {
				if listed := table.lookup(pointOf(at(n))) != unlisted; listed != (first <= n && n <= last) {
					t.Fatalf("%v in %v-%v: %v", at(n), at(first), at(last), listed)
				}
			}
		}
	}
	if all, _ := parseEntry("0.0.0.0-255.255.255.255").appendTo(nil); len(all) != 1 {
		t.Errorf("all of IPv4 takes %d networks", len(all))
	}
}

func TestOnlyHTTPSOrLoopbackMayServeAList(t *testing.T) {
	for url, want := range map[string]bool{
		"https://me:hunter2@a.example/hunter2?hunter2#x": true, "http://127.0.0.1:1/": true, "http://[::1]/": true, "http://localhost/": true,
		"http://a.example/hunter2": false, "http://localhost.example/": false, "http://127.0.0.1@a.example/": false,
		"ftp://localhost/": false, "https:///hunter2": false, "https://me:hunter2/x@a.example/": false, "https://a.example/{env.KEY}": false,
	} {
		_, err := new(Library).Members(url)
		if (err == nil) != want || strings.Contains(Name(url), "hunter2") || err != nil && strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s is called %s: %v", url, Name(url), err)
		}
	}
}
