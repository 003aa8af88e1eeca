package conformance

import (
	"bytes"
	"encoding/base64"
	"encoding/hex"
	"slices"
)

// The canaries are the secrets that a provider is set up with. They open
// nothing but the suite's own servers, and so need not be kept from anyone.
const (
	CanaryKey          = "canary-key-7d1f40c9b2e6a835"
	CanaryClientSecret = "canary-client-secret-e49a06b7c3d1"
	mintedPrefix       = "canary-minted-token-"
)

// canaries lists each way in which a leak is recognised. No URL or JSON encoder changes their characters.
var canaries = slices.Concat(spellings(CanaryKey), spellings(CanaryClientSecret), spellings(mintedPrefix))

// spellings returns text as it is, in hex, and in base64 at each alignment.
func spellings(text string) []string {
	all := []string{text, hex.EncodeToString([]byte(text))}
	for skip := range 3 {
		whole := text[skip:]
		all = append(all, base64.StdEncoding.EncodeToString([]byte(whole[:len(whole)/3*3])))
	}
	return all
}

func containsAny(data []byte, needles []string) bool {
	return slices.ContainsFunc(needles, func(needle string) bool { return bytes.Contains(data, []byte(needle)) })
}
