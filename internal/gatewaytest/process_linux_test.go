package gatewaytest_test

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/leasegate/leasegate/internal/gatewaytest"
	"github.com/leasegate/leasegate/internal/testenv"
)

func TestAGatewayDiesWithTheTestBinary(t *testing.T) {
	const doomed = "GATEWAYTEST_DOOMED"
	if os.Getenv(doomed) != "" {
		gateway := gatewaytest.Prepare(t, "").Serve(t)
		fmt.Println(gateway.Pid(), strings.TrimPrefix(gateway.URL, "http://"))
		_, _ = io.Copy(io.Discard, os.Stdin)
		return
	}
	gatewaytest.Binary(t)
	test := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	test.Env = append(os.Environ(), doomed+"=1", "TMPDIR="+t.TempDir())
	stdin, _ := test.StdinPipe()
	defer stdin.Close()
	stdout, _ := test.StdoutPipe()
	if err := test.Start(); err != nil {
		t.Fatal(err)
	}
	var pid int
	var addr string
	_, err := fmt.Fscanln(stdout, &pid, &addr)
	_, _ = test.Process.Kill(), test.Wait()
	if err != nil {
		t.Fatal(err)
	}
	defer func() {
		if t.Failed() {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	}()
	testenv.Eventually(t, "the gateway has stopped listening", func() bool {
		conn, err := net.Dial("tcp", addr)
		return err != nil || conn.Close() != nil
	})
}
