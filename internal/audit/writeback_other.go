//go:build !linux

package audit

import "os"

func startWriteback(*os.File) {}
