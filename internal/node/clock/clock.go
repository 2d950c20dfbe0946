// Package clock lets tests set the time inside real Caddy and ccguard
// processes. Only a build with the tag "testclock" listens.
package clock

import (
	"fmt"
	"os"
	"strconv"
	"time"
)

// Variable is the environment variable that names the link which holds the time.
const Variable = "CCGUARD_TEST_CLOCK"

// Write stores t at path. The time is the target of a symbolic link, so that it
// is replaced atomically and read in one system call.
func Write(path string, t time.Time) error {
	next := path + ".next"
	if err := os.Symlink(strconv.FormatInt(t.UnixNano(), 10), next); err != nil {
		return err
	}
	return os.Rename(next, path)
}

// Read returns the time that Write stored at path.
func Read(path string) (time.Time, error) {
	text, err := os.Readlink(path)
	if err != nil {
		return time.Time{}, err
	}
	ns, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}, fmt.Errorf("%s holds no time: %w", path, err)
	}
	return time.Unix(0, ns), nil
}
