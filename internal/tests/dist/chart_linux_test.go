package dist

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/ccguard/ccguard/internal/tests/gateway"
	"github.com/ccguard/ccguard/internal/tests/testbed"
)

type probe struct{ HTTPGet struct{ Path, Port string } }

type podSpec struct {
	Containers []struct {
		Args []string
		Env  []struct {
			Name      string
			ValueFrom struct{ SecretKeyRef struct{ Name, Key string } }
		}
		Ports []struct {
			Name          string
			ContainerPort int
		}
		ReadinessProbe, LivenessProbe probe
		VolumeMounts                  []struct{ Name, MountPath string }
	}
	Volumes []struct {
		Name      string
		ConfigMap struct{ Name string }
	}
}

// cluster is an API server with a namespace "shop", which admits only restricted pods.
type cluster struct {
	*gateway.Kubernetes
	t *testing.T
}

const core = "/api/v1/namespaces/shop/"

func (c cluster) get(path string) []byte {
	c.t.Helper()
	text, err := c.Call(http.MethodGet, path, "")
	must(c.t, err)
	return text
}

func (c cluster) helm(args ...string) (string, error) {
	return try(c.t, "helm", append([]string{"upgrade", "--install", "ccguard", "deploy/chart", "--kubeconfig", c.Config(), "--namespace", "shop"}, args...)...)
}

func (c cluster) upgrade(args ...string) {
	c.t.Helper()
	if out, err := c.helm(args...); err != nil {
		c.t.Fatalf("helm %q: %v\n%s", args, err, out)
	}
}

func (c cluster) secret(name string) map[string][]byte {
	return decode[struct{ Data map[string][]byte }](c.t, c.get(core+"secrets/"+name)).Data
}

func (c cluster) podSpec() json.RawMessage {
	return decode[struct {
		Spec struct {
			Template struct{ Spec json.RawMessage }
		}
	}](c.t, c.get("/apis/apps/v1/namespaces/shop/deployments/ccguard")).Spec.Template.Spec
}

func (c cluster) writeConfigMap(name, dir string) {
	for file, text := range decode[struct{ Data map[string]string }](c.t, c.get(core+"configmaps/"+name)).Data {
		must(c.t, os.Chmod(testbed.WriteFile(c.t, filepath.Join(dir, file), text), 0o644))
	}
}

// startPod does a kubelet's work for one of the Deployment's pods, and returns when its probes pass.
func (c cluster) startPod() (_ container, configDir string) {
	t, pod := c.t, decode[podSpec](c.t, []byte(c.podSpec()))
	main := pod.Containers[0]
	s := unpackImage(t, main.Args)
	for _, v := range main.Env {
		from := v.ValueFrom.SecretKeyRef
		s.Process.Env = append(s.Process.Env, v.Name+"="+string(c.secret(from.Name)[from.Key]))
	}
	dirs := map[string]string{}
	for _, v := range pod.Volumes {
		dirs[v.Name] = t.TempDir()
		must(t, os.Chmod(dirs[v.Name], 0o777))
		if v.ConfigMap.Name != "" {
			configDir = dirs[v.Name]
			c.writeConfigMap(v.ConfigMap.Name, configDir)
		}
	}
	for _, m := range main.VolumeMounts {
		s.Mounts = append(s.Mounts, bind(dirs[m.Name], m.MountPath, "rw"))
	}
	addrs := map[string]string{}
	for _, port := range main.Ports {
		addrs[port.Name] = fmt.Sprint(otherInterface, ":", port.ContainerPort)
	}
	started := startContainer(t, s, addrs["grpc"])
	for _, p := range []probe{main.LivenessProbe, main.ReadinessProbe} {
		testbed.Eventually(t, p.HTTPGet.Path, func() bool {
			return status(addrs[p.HTTPGet.Port], testbed.Request{Path: p.HTTPGet.Path}) == http.StatusOK
		})
	}
	return started, configDir
}

func TestTheChart(t *testing.T) {
	c := cluster{gateway.StartKubernetes(t), t}
	c.Create("/api/v1/namespaces", "{ apiVersion: v1, kind: Namespace, metadata: { name: shop, labels: { pod-security.kubernetes.io/enforce: restricted } } }")
	c.Create(core+"serviceaccounts", "{ apiVersion: v1, kind: ServiceAccount, metadata: { name: default } }")
	c.Create(core+"secrets", "{ apiVersion: v1, kind: Secret, metadata: { name: redis }, stringData: { url: '"+testbed.StartRedis(t).URL()+"' } }")
	manual := gateway.Snippet(t, "kind: EnvoyExtensionPolicy")
	policies := c.Define(manual, "shop")
	wantPolicy := c.Create(policies+"?dryRun=All", manual)

	for values, cause := range map[string]string{"replicas=3": "set image", "image=a,replicaCount=3": "replicaCount", "image=a,networkPolicy.proxies=null": "proxies"} {
		if out, err := c.helm("--set", values); err == nil || !strings.Contains(out, cause) {
			t.Errorf("with %s: %v, %s", values, err, out)
		}
	}

	c.upgrade("--set", "image="+imageName)
	c.Create(core+"pods?dryRun=All", `{"apiVersion":"v1","kind":"Pod","metadata":{"name":"ccguard"},"spec":`+string(c.podSpec())+"}")
	ingress := decode[struct {
		Spec struct {
			Ingress []struct{ From, Ports []json.RawMessage }
		}
	}](t, c.get("/apis/networking.k8s.io/v1/namespaces/shop/networkpolicies/ccguard")).Spec.Ingress
	if len(ingress) != 1 || len(ingress[0].From) != 1 || len(ingress[0].Ports) != 1 {
		t.Errorf("the NetworkPolicy admits %s", ingress)
	}
	generated := c.secret("ccguard")
	envoy := startEnvoy(t, testbed.ExtProcServe, startSite(t))
	pod, _ := c.startPod()
	pod.run("ccguard", "status")
	if got := status(adminAddr, testbed.Request{Path: "/metrics"}); got != http.StatusUnauthorized {
		t.Errorf("without the token, /metrics gives %d", got)
	}
	must(t, pod.Stop())

	c.upgrade("--values", testbed.WriteFile(t, filepath.Join(t.TempDir(), "values.yaml"), testbed.ManualYAML(t, "kubernetes.md", "envoyGateway:")))
	if kept := c.secret("ccguard"); len(kept["secret"]) < 32 || !reflect.DeepEqual(kept, generated) {
		t.Errorf("an upgrade changed the Secret from %s to %s", generated, kept)
	}
	type policy struct{ Spec map[string]json.RawMessage }
	if got, want := decode[policy](t, c.get(policies+"/ccguard")), decode[policy](t, wantPolicy); !reflect.DeepEqual(got, want) {
		t.Errorf("the policy is %s, but the one that is tested in Envoy Gateway is %s", got, want)
	}

	pod, _ = c.startPod()
	pod.run("ccguard", "ban", "127.9.0.1", "1h")
	must(t, pod.Stop())
	_, configDir := c.startPod()
	awaitVisit(t, envoy, "127.9.0.1", http.StatusTooManyRequests) // from Redis
	awaitVisit(t, envoy, "127.9.0.2", http.StatusOK)

	before := c.podSpec()
	c.upgrade("--reuse-values", "--set", "rules=policy default {\ndeny 127.9.0.2\n}")
	if string(c.podSpec()) != string(before) {
		t.Error("new rules replace the pods")
	}
	c.writeConfigMap("ccguard", configDir)
	awaitVisit(t, envoy, "127.9.0.2", http.StatusForbidden)
}
