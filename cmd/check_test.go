package cmd_test

import (
	"strings"
	"testing"

	"github.com/leasegate/leasegate/internal/gatewaytest"
)

func TestCheckWarnsOfAFleetWithoutAProxyCA(t *testing.T) {
	const forward = `forward_proxy: {listen: "127.0.0.1:0"}`
	fleet := gatewaytest.Prepare(t, forward, gatewaytest.WithRedis("redis://127.0.0.1:1"))
	runAsConsumer(t, "check", "--config", fleet.ConfigPath).expect(0, "warning", "ca_cert_file")

	alone := gatewaytest.Prepare(t, forward)
	if printed := runAsConsumer(t, "check", "--config", alone.ConfigPath).expect(0).stdout.String(); strings.Contains(printed, "warning") {
		t.Errorf("printed %s", printed)
	}
}
