package audit

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"
)

// kind says what a line that is not a record is.
type kind string

const (
	kindKey     kind = "key"     // a sealed audit key
	kindTip     kind = "tip"     // every run of a folder
	kindAnchor  kind = "anchor"  // one run, for keeping elsewhere
	kindCapture kind = "capture" // one run, whose records follow on standard output
)

const (
	envelopeMember = `{"audit":"`
	captureMember  = envelopeMember + string(kindCapture)
)

type envelope struct {
	Kind   kind `json:"audit"`
	Format int  `json:"format"`
}

// tip is an authenticated statement of how far runs had got.
type tip struct {
	envelope
	Key sealedKey `json:"key"`
	// Folder tells one replica's runs from another's.
	Folder string `json:"folder"`
	// Earlier is the digest of a tip that was set aside, because its master key was not at hand.
	Earlier string `json:"earlier,omitempty"`
	// Forgotten is the latest Time of the runs that retention has taken off the list.
	Forgotten time.Time `json:"forgotten,omitzero"`
	Runs      []run     `json:"runs"`
}

// run is the state of one chain.
type run struct {
	Chain  string    `json:"chain"`
	Seq    uint64    `json:"seq"`
	MAC    string    `json:"last"`
	Time   time.Time `json:"time"`
	Closed bool      `json:"closed,omitempty"`
	// Expired is the last record that retention has removed, and Gone says that it has removed them all.
	Expired uint64 `json:"expired,omitempty"`
	Gone    bool   `json:"gone,omitempty"`
}

func (r run) retains(seq uint64) bool { return !r.Gone && seq > r.Expired }

func (t *tip) find(chain string) *run {
	if i := slices.IndexFunc(t.Runs, func(r run) bool { return r.Chain == chain }); i >= 0 {
		return &t.Runs[i]
	}
	return nil
}

func (t *tip) line(s *signer) []byte {
	object, _ := json.Marshal(t) // plain data
	line, _ := s.finish(object[:len(object)-1], 0, tipOrigin)
	return line
}

func digestTip(line []byte) string {
	sum := sha256.Sum256(bytes.TrimSpace(line))
	return hex.EncodeToString(sum[:16])
}

var (
	errForged      = errors.New("it is damaged or forged")
	errNewerFormat = errors.New("its format is not one that this version knows")
)

// openTip authenticates a line that is not a record, and takes in the key that it carries.
// A key's line has nothing else to authenticate.
func (s *keySet) openTip(line []byte) (*tip, error) {
	line = bytes.TrimSpace(bytes.TrimPrefix(line, byteOrderMark))
	var t tip
	if json.Unmarshal(line, &t) != nil {
		return nil, errForged
	}
	if t.Format != formatVersion {
		return nil, fmt.Errorf("%w (%d)", errNewerFormat, t.Format)
	}
	if s.add(t.Key); t.Kind == kindKey {
		return &tip{envelope: t.envelope}, nil
	}
	signer, err := s.signer(t.Key.ID)
	if err != nil {
		return nil, err
	}
	if _, ok := signer.check(line, tipOrigin); !ok {
		return nil, errForged
	}
	return &t, nil
}
