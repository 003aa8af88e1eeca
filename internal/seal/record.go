package seal

import (
	"fmt"

	"github.com/fxamacker/cbor/v2"
)

// The options are constants, so building the modes cannot fail.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

// Record seals a value, encoded as CBOR. It panics on a type that CBOR cannot hold.
func Record[T any](r *Keyring, name string, value *T) []byte {
	plain, err := encoding.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("seal: cannot encode a %T", value))
	}
	return r.Seal(name, plain)
}

// OpenRecord is the reverse of [Record].
func OpenRecord[T any](r *Keyring, name string, sealed []byte) (*T, error) {
	plain, err := r.Open(name, sealed)
	if err != nil {
		return nil, err
	}
	var value T
	if decoding.Unmarshal(plain, &value) != nil {
		return nil, ErrFormat // the decoder's own error might quote the plaintext
	}
	return &value, nil
}
