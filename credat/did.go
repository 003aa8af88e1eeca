package credat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"regexp"
	"slices"
	"strings"
)

const (
	maxDIDBytes     = 256
	maxDocumentKeys = 8

	keyMethod = "did:key:"
	webMethod = "did:web:"

	base58Alphabet = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
)

var (
	didPattern     = regexp.MustCompile(`^did:[a-z0-9]+(:([A-Za-z0-9._-]|%[0-9A-Fa-f]{2})+)+$`)
	webHostPattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9.-]*(%3[Aa][0-9]{1,5})?$`)

	// The multicodec prefixes of the two kinds of key.
	p256Prefix    = []byte{0x80, 0x24}
	ed25519Prefix = []byte{0xed, 0x01}
)

// CheckDID says why a text is not a DID, or returns nil.
func CheckDID(did string) error {
	if len(did) > maxDIDBytes || !didPattern.MatchString(did) {
		return fmt.Errorf("a DID looks like did:web:example.com, and has at most %d characters", maxDIDBytes)
	}
	return nil
}

// multibaseKey reads the part of a did:key after the method.
func multibaseKey(text string) (PublicKey, error) {
	malformed := errors.New("the did:key does not hold a P-256 or Ed25519 key")
	digits, ok := strings.CutPrefix(text, "z")
	// A leading 1 is a zero byte, which would give one key a second DID.
	if !ok || len(digits) > maxDIDBytes || strings.HasPrefix(digits, "1") {
		return PublicKey{}, malformed
	}
	var number, digit big.Int
	base := big.NewInt(int64(len(base58Alphabet)))
	for i := range len(digits) {
		value := strings.IndexByte(base58Alphabet, digits[i])
		if value < 0 {
			return PublicKey{}, malformed
		}
		number.Add(number.Mul(&number, base), digit.SetInt64(int64(value)))
	}
	decoded := number.Bytes()
	if raw, ok := bytes.CutPrefix(decoded, p256Prefix); ok && len(raw) == 1+p256Bytes {
		return rawKey(raw)
	}
	if raw, ok := bytes.CutPrefix(decoded, ed25519Prefix); ok && len(raw) == p256Bytes {
		return rawKey(raw)
	}
	return PublicKey{}, malformed
}

// documentURL says where the document of a did:web is.
func documentURL(did string) (string, error) {
	parts := strings.Split(strings.TrimPrefix(did, webMethod), ":")
	host, path := parts[0], parts[1:]
	if !webHostPattern.MatchString(host) || slices.Contains(path, ".") || slices.Contains(path, "..") {
		return "", errors.New("the did:web does not name a host and a plain path")
	}
	if len(path) == 0 {
		path = []string{".well-known"}
	}
	host = strings.NewReplacer("%3A", ":", "%3a", ":").Replace(host)
	return "https://" + host + "/" + strings.Join(path, "/") + "/did.json", nil
}

// keySet holds the keys of one DID, by what they may sign.
type keySet struct {
	authentication []PublicKey // proofs
	assertion      []PublicKey // delegations and status lists
}

func onlyKey(key PublicKey) keySet {
	keys := []PublicKey{key}
	return keySet{authentication: keys, assertion: keys}
}

// verificationMethod is a key in a DID document, or a reference to one by its ID.
type verificationMethod struct {
	ID        string          `json:"id"`
	JWK       json.RawMessage `json:"publicKeyJwk"`
	Multibase string          `json:"publicKeyMultibase"`
}

func (m *verificationMethod) UnmarshalJSON(text []byte) error {
	if json.Unmarshal(text, &m.ID) == nil {
		return nil
	}
	type embedded verificationMethod
	return json.Unmarshal(text, (*embedded)(m))
}

func (m verificationMethod) key() (PublicKey, error) {
	if m.JWK != nil {
		return parseJWK(m.JWK)
	}
	return multibaseKey(m.Multibase)
}

func parseDocument(did string, text []byte) (keySet, error) {
	var doc struct {
		ID             string               `json:"id"`
		Methods        []verificationMethod `json:"verificationMethod"`
		Authentication []verificationMethod `json:"authentication"`
		Assertion      []verificationMethod `json:"assertionMethod"`
	}
	switch {
	case json.Unmarshal(text, &doc) != nil:
		return keySet{}, errors.New("the reply is not a DID document")
	case doc.ID != did:
		return keySet{}, errors.New("the document is of another DID")
	case max(len(doc.Authentication), len(doc.Assertion)) > maxDocumentKeys:
		return keySet{}, fmt.Errorf("the document has more than %d keys for one purpose", maxDocumentKeys)
	}
	declared := map[string]verificationMethod{}
	for _, method := range doc.Methods {
		declared[strings.TrimPrefix(method.ID, did)] = method
	}
	usable := func(methods []verificationMethod) (keys []PublicKey) {
		for _, method := range methods {
			if referred, ok := declared[strings.TrimPrefix(method.ID, did)]; ok {
				method = referred
			}
			if key, err := method.key(); err == nil {
				keys = append(keys, key)
			}
		}
		return keys
	}
	return keySet{authentication: usable(doc.Authentication), assertion: usable(doc.Assertion)}, nil
}
