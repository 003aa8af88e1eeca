package telemetry_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/leasegate/leasegate/internal/audit"
	"github.com/leasegate/leasegate/internal/config"
	"github.com/leasegate/leasegate/internal/telemetry"
)

func TestRecentKeepsFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := telemetry.NewMetrics(&config.Config{})
		m.Observe(&audit.Record{Event: audit.Outcome, Status: 200, Micros: 1000})
		m.Observe(&audit.Record{Event: audit.Outcome, Status: 999, Micros: 5000})
		m.Observe(&audit.Record{Event: audit.Refusal})
		time.Sleep(5 * time.Minute)
		if s := m.Recent()[0]; s.Requests != 2 || s.Refusals != 1 || s.MeanMillis != 3 || s.MaxMillis != 5 {
			t.Errorf("the oldest second is %+v", s)
		}
		time.Sleep(2 * time.Second)
		for _, s := range m.Recent() {
			if s.Requests != 0 {
				t.Errorf("requests of over five minutes ago came round again: %+v", s)
			}
		}
	})
}
