package dist

import (
	"debug/buildinfo"
	"fmt"
	"net/http"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/testbed"
)

const imageName = "localhost/ccguard:latest"

type imageConfig struct {
	Architecture string
	Config       struct {
		User            string
		Entrypoint, Env []string
	}
}

// unpackImage returns how a runtime would start the image with the arguments and variables.
func unpackImage(t *testing.T, args []string, env ...string) spec {
	dir, archive := t.TempDir(), shipped(t, ".oci.tar")
	run(t, "tar", "-C", dir, "-xf", archive)
	run(t, "umoci", "raw", "unpack", "--image", dir+":"+imageName, filepath.Join(dir, "root"))
	image := decode[imageConfig](t, run(t, "skopeo", "inspect", "--config", "oci:"+dir+":"+imageName)).Config
	s := newSpec(t, filepath.Join(dir, "root"))
	if _, err := fmt.Sscanf(image.User, "%d:%d", &s.Process.User.UID, &s.Process.User.GID); err != nil || s.Process.User.UID == 0 {
		t.Fatalf("the image's user is %q", image.User)
	}
	s.Process.Args, s.Process.Env = append(image.Entrypoint, args...), append(image.Env, env...)
	return s
}

// addVolume mounts a copy of the image's folder, as Docker does for a new volume.
func addVolume(t *testing.T, s *spec, path string) {
	volume := filepath.Join(t.TempDir(), "volume")
	run(t, "cp", "--archive", filepath.Join(s.Root.Path, path), volume)
	s.Mounts = append(s.Mounts, bind(volume, path, "rw"))
}

func TestTheImageReadsAsOCIAndAsDockersFormat(t *testing.T) {
	for _, format := range []string{"oci-archive", "docker-archive"} {
		source := format + ":" + shipped(t, ".oci.tar") + ":" + imageName
		if got := decode[imageConfig](t, run(t, "skopeo", "inspect", "--config", source)).Architecture; got != runtime.GOARCH {
			t.Errorf("as %s it is for %q", format, got)
		}
	}
}

func TestTheImagesProgramsCarryAuthoritiesAndNoPathOfTheBuild(t *testing.T) {
	root := unpackImage(t, nil).Root.Path
	for _, name := range []string{"ccguard", "ccguard-caddy"} {
		info, err := buildinfo.ReadFile(filepath.Join(root, "usr", "bin", name))
		must(t, err)
		if text := info.String(); !strings.Contains(text, "x509roots/fallback") || strings.Contains(text, testbed.Root(t)) {
			t.Errorf("%s:\n%s", name, text)
		}
	}
}

func TestTheImageSaysWhatItLacks(t *testing.T) {
	c := startContainer(t, unpackImage(t, nil))
	if c.Wait() == nil || !strings.Contains(c.Log(), "set CCGUARD_UPSTREAM") {
		t.Error("want a failure that names the variable")
	}
}

func TestTheImageGuardsItsUpstreamWithNothingWritable(t *testing.T) {
	c := startContainer(t, unpackImage(t, nil, "CCGUARD_UPSTREAM="+startSite(t)), hopAddr)
	expectGuarded(t, otherInterface+":8081")
	must(t, c.Stop())
}

func TestTheImageAnswersEnvoyWithNothingWritable(t *testing.T) {
	startContainer(t, unpackImage(t, []string{"serve"}), otherInterface+":9191")
	expectGuarded(t, startEnvoy(t, testbed.ExtProcServe, startSite(t)))
}

func TestComposesVolumeKeepsBansForTheNextContainer(t *testing.T) {
	service := decode[struct {
		Services map[string]struct {
			Image       string
			Environment map[string]string
			Ports       []struct{ Target int }
			Volumes     []struct{ Target string }
		}
	}](t, run(t, "docker-compose", "--file", "deploy/compose.yaml", "config", "--format", "json")).Services["ccguard"]
	if service.Image+":latest" != imageName || service.Environment["CCGUARD_UPSTREAM"] == "" {
		t.Fatalf("the service is %+v", service)
	}
	s, addr := unpackImage(t, nil, "CCGUARD_UPSTREAM="+startSite(t)), fmt.Sprint(otherInterface, ":", service.Ports[0].Target)
	addVolume(t, &s, service.Volumes[0].Target)
	first := startContainer(t, s, addr, adminAddr)
	first.run("ccguard", "ban", "127.9.0.1", "1h")
	must(t, first.Stop())

	startContainer(t, s, addr)
	awaitVisit(t, addr, "127.9.0.1", http.StatusTooManyRequests)
	awaitVisit(t, addr, "127.9.0.2", http.StatusOK)
}
