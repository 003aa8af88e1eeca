package sigv4

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"runtime"
	"strings"
	"testing"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/secret"
)

func signerFor(service, key, sessionToken string) exchangers.Signer {
	e := Exchanger{AccessKeyID: secret.New("AKID"), SecretAccessKey: secret.New(key), SessionToken: secret.New(sessionToken), Region: "us-east-1", Service: service}
	token, _ := e.Exchange(context.Background(), exchangers.Request{})
	signer, _ := e.Signer(token)
	return signer
}

// noise is the same bytes for the same length, from a reader whose length net/http cannot see.
func noise(length int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), length) }

func digest(r io.Reader) string {
	hash := sha256.New()
	_, _ = io.Copy(hash, r)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func TestLargeBodyIsSignedInBoundedMemoryAndLeftWhole(t *testing.T) {
	spoolDir := t.TempDir()
	t.Setenv("TMPDIR", spoolDir)
	for _, length := range []int64{0, 5, maxInMemory, maxInMemory + 1, 24 << 20} {
		for _, service := range []string{"s3", "bedrock"} {
			request, _ := http.NewRequest(http.MethodPut, "https://aws.example.com/x", noise(length))
			whole := digest(noise(length))
			want := whole
			if service == "s3" && length > maxInMemory {
				want = unsigned
			}
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			got, err := signerFor(service, "key", "").(*signer).payloadHash(request)
			runtime.ReadMemStats(&after)
			if got != want || err != nil || digest(request.Body) != whole {
				t.Errorf("%s, %d bytes: hash %s, error %v, or the body changed", service, length, got, err)
			}
			if used := after.TotalAlloc - before.TotalAlloc; used > 8*maxInMemory {
				t.Errorf("%s, %d bytes: allocated %d", service, length, used)
			}
			request.Body.Close()
		}
	}
	if left, _ := os.ReadDir(spoolDir); len(left) > 0 {
		t.Errorf("left behind %v", left)
	}
}

func TestBodiesThatCannotBeSigned(t *testing.T) {
	for _, stated := range []int64{maxSpooled + 1, -1} {
		request, _ := http.NewRequest(http.MethodPut, "https://aws.example.com/x", noise(maxSpooled+1))
		request.ContentLength = stated
		if err := signerFor("bedrock", "key", "").Sign(request); !errors.Is(err, errTooLong) {
			t.Errorf("got %v", err)
		}
	}
	request, _ := http.NewRequest(http.MethodPut, "https://aws.example.com/x", strings.NewReader("0;chunk-signature="))
	request.Header.Set(hashHeader, "STREAMING-AWS4-HMAC-SHA256-PAYLOAD")
	if err := signerFor("s3", "key", "").Sign(request); !errors.Is(err, errSignedChunks) {
		t.Errorf("got %v", err)
	}
}

func TestCallersSignatureIsRemoved(t *testing.T) {
	for _, sessionToken := range []string{"", "session"} {
		request, _ := http.NewRequest(http.MethodGet, "https://aws.example.com/x?a=1&X-Amz-Signature=dummy&X-Amz-Security-Token=dummy", nil)
		for _, name := range []string{"Authorization", "X-Amz-Date", "X-Amz-Security-Token"} {
			request.Header.Set(name, "dummy")
		}
		signer := signerFor("s3", "root-key", sessionToken)
		if err := signer.Sign(request); err != nil {
			t.Fatal(err)
		}
		var wire bytes.Buffer
		_ = request.Write(&wire)
		if sent := wire.String(); strings.Contains(sent, "dummy") || strings.Contains(sent, "root-key") || request.Header.Get("X-Amz-Security-Token") != sessionToken {
			t.Errorf("sent %s", sent)
		}
	}
}

func TestNoQueryParameterIsDropped(t *testing.T) {
	request, _ := http.NewRequest(http.MethodGet, "https://aws.example.com/bucket?list-type=2&prefix=a;b", nil)
	if err := signerFor("s3", "key", "").Sign(request); err != nil || request.URL.RawQuery != "list-type=2&prefix=a%3Bb" {
		t.Errorf("the query became %q, %v", request.URL.RawQuery, err)
	}
	request, _ = http.NewRequest(http.MethodDelete, "https://aws.example.com/bucket/key?versionId=100%", nil)
	if err := signerFor("s3", "key", "").Sign(request); err == nil {
		t.Errorf("a malformed query was signed as %q", request.URL.RawQuery)
	}
}

func Example() {
	e := Exchanger{AccessKeyID: secret.New("AKID"), SecretAccessKey: secret.New("key"), Region: "eu-west-1", Service: "s3"}
	token, _ := e.Exchange(context.Background(), exchangers.Request{})
	signer, _ := e.Signer(token)

	request, _ := http.NewRequest(http.MethodGet, "https://s3.example.com/reports/q1+q2.csv", nil)
	err := signer.Sign(request)
	fmt.Println(request.URL, strings.Fields(request.Header.Get("Authorization"))[0], err)
	// Output: https://s3.example.com/reports/q1%2Bq2.csv AWS4-HMAC-SHA256 <nil>
}
