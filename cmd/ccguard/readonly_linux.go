package main

import (
	"errors"
	"io/fs"
	"path/filepath"
	"syscall"
)

// readOnly reports whether dir is, or would be made, on a file system that is mounted read-only.
func readOnly(dir string) bool {
	var mount syscall.Statfs_t
	err := syscall.Statfs(dir, &mount)
	if errors.Is(err, fs.ErrNotExist) && dir != filepath.Dir(dir) {
		return readOnly(filepath.Dir(dir))
	}
	return err == nil && mount.Flags&syscall.MS_RDONLY != 0
}
