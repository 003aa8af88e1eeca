package deploy_test

import (
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/config"
)

const chart = "helm/leasegate"

// object holds what the tests read of any Kubernetes object.
type object struct {
	Kind string
	Data map[string]string
	Spec struct {
		Ingress []struct {
			Ports []struct{ Port int }
		}
		Template struct {
			Metadata struct{ Labels, Annotations map[string]string }
			Spec     struct {
				Grace      int `yaml:"terminationGracePeriodSeconds"`
				Volumes    []volume
				Containers []struct {
					Readiness struct {
						Get struct{ Scheme string } `yaml:"httpGet"`
					} `yaml:"readinessProbe"`
					Mounts []struct {
						Name string
						Path string `yaml:"mountPath"`
					} `yaml:"volumeMounts"`
				}
			}
		}
	}
}

type volume struct{ Name string }

// release is the rendered chart, by kind.
type release map[string]object

func helm(t *testing.T, verb, values string, args ...string) *exec.Cmd {
	t.Helper()
	command := program(t, "helm", append([]string{verb, chart, "--values", "helm/example-values.yaml", "--values", writeTemp(t, "values.yaml", values)}, args...)...)
	command.Env = []string{"HOME=" + t.TempDir()}
	return command
}

// render applies values on top of the example's.
func render(t *testing.T, values string) release {
	t.Helper()
	objects := release{}
	for document := range strings.SplitSeq(run(t, helm(t, "template", values)), "\n---\n") {
		o := decode[object](t, document)
		objects[o.Kind] = o
	}
	return objects
}

func (r release) config(t *testing.T) *config.Config {
	t.Helper()
	return load(t, writeTemp(t, "leasegate.yaml", r["ConfigMap"].Data["leasegate.yaml"]))
}

func (r release) openPorts() (ports []int) {
	for _, rule := range r["NetworkPolicy"].Spec.Ingress {
		for _, p := range rule.Ports {
			ports = append(ports, p.Port)
		}
	}
	slices.Sort(ports)
	return ports
}

func TestTheChartFitsItsConfiguration(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		values, scheme string
		ports          []int
	}{
		"the example":    {"", "HTTPS", []int{7700, 7701}},
		"in a mesh":      {"{tls: {plaintext: true}, drain: {timeoutSeconds: 600}, config: {caps: {leases_per_caller: 2000000}}}", "HTTP", []int{7700, 7701}},
		"with databases": {`{workloadIdentity: {audience: idp}, config: {postgres: {listen: ":5432"}}}`, "HTTPS", []int{5432, 7700, 7701}},
		"with no peers":  {"networkPolicy: {callers: [], operators: []}", "HTTPS", nil},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, helm(t, "lint", c.values, "--strict"))
			r := render(t, c.values)
			cfg, pod := r.config(t), r["Deployment"].Spec.Template
			expectTimeToDrain(t, cfg, fmt.Sprint(pod.Spec.Grace, "s"))
			container := pod.Spec.Containers[0]
			if got := container.Readiness.Get.Scheme; got != c.scheme || (cfg.TLS != nil) != (got == "HTTPS") || !strings.HasPrefix(cfg.PublicURL, strings.ToLower(got)+":") {
				t.Errorf("it is probed over %s, at %s", got, cfg.PublicURL)
			}
			if got := r.openPorts(); !slices.Equal(got, c.ports) {
				t.Errorf("the network policy opens %v, want %v", got, c.ports)
			}
			if pod.Metadata.Labels["azure.workload.identity/use"] != "true" {
				t.Error("the pod does not ask for its workload identity")
			}

			var mounted []string
			for _, mount := range container.Mounts {
				if slices.Contains(pod.Spec.Volumes, volume{mount.Name}) {
					mounted = append(mounted, mount.Path)
				}
			}
			for word := range strings.FieldsSeq(r["ConfigMap"].Data["leasegate.yaml"]) {
				path := strings.TrimPrefix(word, "file:")
				if path[0] == '/' && !slices.ContainsFunc(mounted, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") }) {
					t.Errorf("%s is in no volume", path)
				}
			}
		})
	}
}

func TestPodsRollOnlyForWhatAReloadCannotChange(t *testing.T) {
	t.Parallel()
	stamp := func(values string) string {
		return render(t, values)["Deployment"].Spec.Template.Metadata.Annotations["leasegate/start-settings"]
	}
	before := stamp("")
	for values, rolls := range map[string]bool{
		"config: {grants: []}":                                     false,
		"config: {telemetry: {log_level: debug}}":                  false,
		"config: {other_keys: [env:NEW]}":                          true,
		"config: {telemetry: {otlp_endpoint: 'http://otel:4318'}}": true,
	} {
		if (stamp(values) != before) != rolls {
			t.Errorf("%s: want rolling to be %t", values, rolls)
		}
	}
}

func TestTheChartRefusesWhatCannotWork(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"image: ''":                 "image is required",
		"config: {redis: null}":     "config.redis is required",
		"drain: {delaySeconds: 31}": "half of drain.timeoutSeconds",
	} {
		if out, err := helm(t, "template", values).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Errorf("%s: got %v: %.300s", values, err, out)
		}
	}
}
