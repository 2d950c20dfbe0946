package bypath

import "testing"

func TestTheLongestPrefixWinsInAnyOrder(t *testing.T) {
	for _, list := range []string{"web, /api/=api, /api/v2/=new", " /api/v2/ = new,/API/=api ,web"} {
		for path, want := range map[string]string{"/": "web", "/api": "web", "/api/v1/": "api", "/Api/v2/x": "new"} {
			if got := choose(list, path); got != want {
				t.Errorf("%q gives %s to %q, want %q", list, path, got, want)
			}
		}
	}
}
