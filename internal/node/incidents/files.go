package incidents

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/ccguard/ccguard/internal/node/atomicfile"
)

// Each incident is a file of its own, <state_dir>/incidents/<ID>.json, so that damage to one loses no other.
const (
	folder, extension = "incidents", ".json"
	version           = 1
)

type stored struct {
	Version int `json:"version"`
	Incident
}

// Use saves what is unsaved, and moves to another state_dir, whose incidents join those in memory. "" is none.
func (r *Recorder) Use(stateDir string) {
	r.disk.Lock()
	defer r.disk.Unlock()
	r.markUnsaved(func(i *Incident) bool { return i.State == Running })
	r.save()
	if r.dir = ""; stateDir == "" {
		return
	}
	r.dir = filepath.Join(stateDir, folder)
	found := r.readAll()
	r.markUnsaved(func(*Incident) bool { return true })

	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range found {
		if r.find(i.ID) != nil {
			continue
		}
		if r.incidents = append(r.incidents, i); i.State == Running {
			i.State = CutShort
			r.unsaved[i.ID], r.news = true, append(r.news, *i)
		}
	}
	slices.SortStableFunc(r.incidents, func(a, b *Incident) int { return a.Start.Compare(b.Start) })
	r.trim()
}

func (r *Recorder) markUnsaved(which func(*Incident) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, i := range r.incidents {
		if which(i) {
			r.unsaved[i.ID] = true
		}
	}
}

// readAll leaves a file that it cannot read as it is, since a newer ccguard may have written it.
func (r *Recorder) readAll() (found []*Incident) {
	entries, err := os.ReadDir(r.dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		r.log.Warn("past incidents cannot be read", zap.Error(err))
	}
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), extension)
		if !ok || !entry.Type().IsRegular() {
			continue
		}
		if i, err := r.read(id); err != nil {
			r.log.Warn("an incident cannot be read, and is left out", zap.String("file", r.path(id)), zap.Error(err))
		} else {
			found = append(found, i)
		}
	}
	return found
}

func (r *Recorder) path(id string) string { return filepath.Join(r.dir, id+extension) }

func (r *Recorder) read(id string) (*Incident, error) {
	text, err := os.ReadFile(r.path(id))
	if err != nil {
		return nil, err
	}
	var s stored
	switch err := json.Unmarshal(text, &s); {
	case err != nil:
		return nil, err
	case s.Version != version:
		return nil, fmt.Errorf("its version is %d, and this ccguard reads %d", s.Version, version)
	case s.ID != id:
		return nil, errors.New("its id is not the file's name")
	}
	s.Kind = cmp.Or(s.Kind, Attack)
	return &s.Incident, nil
}

// Save brings the files up to date. What fails is tried again by the next call.
func (r *Recorder) Save() {
	r.disk.Lock()
	defer r.disk.Unlock()
	r.save()
}

func (r *Recorder) save() {
	r.mu.Lock()
	changes := map[string]*stored{} // nil for a file that should go
	for id := range r.unsaved {
		if changes[id] = nil; r.find(id) != nil {
			changes[id] = &stored{version, *r.find(id)}
		}
	}
	clear(r.unsaved)
	r.mu.Unlock()
	if r.dir == "" || len(changes) == 0 {
		return
	}
	var failure error
	for id, s := range changes {
		if err := r.write(id, s); err != nil {
			failure = err
			r.markUnsaved(func(i *Incident) bool { return i.ID == id })
		}
	}
	if failure != nil && !r.failing {
		r.log.Error("incidents are not being saved", zap.Error(failure))
	}
	r.failing = failure != nil
}

func (r *Recorder) write(id string, s *stored) error {
	if s == nil {
		return os.RemoveAll(r.path(id))
	}
	text, err := json.MarshalIndent(s, "", "\t")
	if err != nil {
		return err
	}
	return atomicfile.Write(r.path(id), append(text, '\n'))
}
