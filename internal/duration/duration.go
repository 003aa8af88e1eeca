// Package duration reads lengths of time, alike in the configuration and on the command line.
package duration

import (
	"strconv"
	"strings"
	"time"
)

// Parse is [time.ParseDuration], and also takes whole days, as in 7d.
func Parse(text string) (time.Duration, error) {
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		days, err := strconv.ParseUint(count, 10, 16)
		return time.Duration(days) * 24 * time.Hour, err
	}
	return time.ParseDuration(text)
}
