// Package build describes the running binary.
package build

import (
	"runtime"
	"runtime/debug"
)

// release is set by the linker in a release archive.
var release string

// Info says what a binary was built from.
type Info struct {
	Version  string `json:"version"`
	Revision string `json:"revision,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

// Describe returns the running binary's Info.
func Describe() Info {
	info := Info{Version: "(devel)", Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	if recorded, ok := debug.ReadBuildInfo(); ok {
		if recorded.Main.Version != "" {
			info.Version = recorded.Main.Version
		}
		for _, setting := range recorded.Settings {
			if setting.Key == "vcs.revision" {
				info.Revision = setting.Value
			}
		}
	}
	if release != "" {
		info.Version = release
	}
	return info
}
