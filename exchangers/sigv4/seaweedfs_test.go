package sigv4_test

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/crp"
	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

// startSeaweedFS returns the URL of an S3 server on loopback that knows one key.
func startSeaweedFS(t *testing.T, key string) string {
	weed, dir := testenv.Program(t, "weed"), t.TempDir()
	identities := `{"identities":[{"name":"test","credentials":[{"accessKey":"AKID","secretKey":"` + key + `"}],"actions":["Admin","Read","Write","List"]}]}`
	if err := os.WriteFile(filepath.Join(dir, "s3.json"), []byte(identities), 0o600); err != nil {
		t.Fatal(err)
	}
	args := []string{
		"server", "-dir=.", "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.ip.bind=127.0.0.1", "-master.telemetry=false", "-master.peers=none",
		"-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0", "-s3", "-s3.config=s3.json", "-s3.port.iceberg=0",
		"-s3.localSocket=s3.sock", "-filer.localSocket=filer.sock",
	}
	var s3 string
	for _, part := range []string{"master", "volume", "filer", "s3"} {
		s3 = testenv.FreeAddr(t)
		_, port, _ := net.SplitHostPort(s3)
		_, grpc, _ := net.SplitHostPort(testenv.FreeAddr(t))
		args = append(args, "-"+part+".port="+port, "-"+part+".port.grpc="+grpc)
	}
	server := exec.Command(weed, args...)
	server.Dir, server.Env, server.Stderr = dir, []string{"HOME=" + dir}, t.Output()
	server.SysProcAttr = testenv.DieWithParent()
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = server.Process.Kill()
		_ = server.Wait()
	})
	testenv.Eventually(t, "SeaweedFS listens", func() bool {
		conn, err := net.Dial("tcp", s3)
		return err == nil && conn.Close() == nil
	})
	return "http://" + s3
}

func leaseOn(t *testing.T, upstream, key, more string) string {
	gateway := gatewaytest.Start(t, `
services:
  - name: s3
    upstream: `+upstream+`
    credential: {type: aws_sigv4, region: us-east-1, service: s3, access_key_id: "file:id", secret_access_key: "file:key"`+more+`}
`, gatewaytest.WithFile("id", "AKID"), gatewaytest.WithFile("key", key), gatewaytest.WithFile("session", "session-token-canary"))
	return gateway.Use(t, crp.UseParams{Service: "s3"}).ProxyBaseURL
}

func put(t *testing.T, url string, content string) int {
	request, _ := http.NewRequest(http.MethodPut, url, strings.NewReader(content))
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	_, _ = io.Copy(io.Discard, response.Body)
	return response.StatusCode
}

func TestThroughTheGatewayToSeaweedFS(t *testing.T) {
	const key = "wJalr/XUtn+FEMI"
	s3 := startSeaweedFS(t, key)
	bucket := leaseOn(t, s3, key, "") + "/reports"
	testenv.Eventually(t, "the bucket is made", func() bool { return put(t, bucket, "") == http.StatusOK })

	for name, content := range map[string]string{"small": "text", "large": strings.Repeat("0123456789", 300_000), "a%20b/q1+q2(%C3%A9)=@:.csv": "1,2"} {
		if status := put(t, bucket+"/"+name, content); status != http.StatusOK {
			t.Errorf("PUT %s: %d", name, status)
		}
		if status, body := gatewaytest.Get(t, bucket+"/"+name); status != http.StatusOK || body != content {
			t.Errorf("GET %s: %d, with %d bytes", name, status, len(body))
		}
	}
	if status, body := gatewaytest.Get(t, bucket+"?prefix=a+b/&list-type=2"); status != http.StatusOK || !strings.Contains(body, "q1+q2") {
		t.Errorf("list: %d %s", status, body)
	}
	if status, body := gatewaytest.Get(t, leaseOn(t, s3, "the-wrong-key", "")+"/reports/small"); !strings.Contains(body, "SignatureDoesNotMatch") {
		t.Errorf("a wrong key gets %d %s", status, body)
	}
}

func TestQuotedSessionTokenIsScrubbed(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _ = r.Header.Write(w) }))
	defer upstream.Close()
	_, body := gatewaytest.Get(t, leaseOn(t, upstream.URL, "the-root-key", `, session_token: "file:session"`)+"/x")
	if !strings.Contains(body, "X-Amz-Security-Token") || strings.Contains(body, "canary") {
		t.Errorf("the caller saw %s", body)
	}
}
