package sigv4

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/leasegate/leasegate/exchangers"
)

const (
	hashHeader = "X-Amz-Content-Sha256"
	unsigned   = "UNSIGNED-PAYLOAD"

	maxInMemory = 1 << 20
	// maxSpooled bounds a body that must be hashed before it is sent, which no S3 body is.
	maxSpooled = 64 << 20
)

var (
	errSignedChunks = &exchangers.Error{Failure: exchangers.Permanent,
		Problem: "a body in signed chunks cannot be signed again", Hint: "turn off the SDK's chunked encoding or its payload signing"}
	errTooLong = &exchangers.Error{Failure: exchangers.Permanent, Problem: "a body over 64 MiB can be signed only for S3"}
)

// payloadHash leaves on the request a body equal to the one that it found.
func (s *signer) payloadHash(request *http.Request) (string, error) {
	switch stated := request.Header.Get(hashHeader); {
	case strings.HasPrefix(stated, "STREAMING-AWS4-"):
		return "", errSignedChunks
	case s.isS3 && stated != "":
		return stated, nil // S3 checks the body against it
	case s.isS3 && request.ContentLength > maxInMemory:
		return unsigned, nil
	case request.ContentLength > maxSpooled:
		return "", errTooLong
	}
	hash := sha256.New()
	if body := request.Body; body != nil && body != http.NoBody {
		head, err := io.ReadAll(io.TeeReader(io.LimitReader(body, maxInMemory+1), hash))
		if err != nil {
			return "", err
		}
		request.Body = joined{io.MultiReader(bytes.NewReader(head), body), body}
		switch {
		case len(head) <= maxInMemory:
			request.Body = joined{bytes.NewReader(head), body}
		case s.isS3:
			return unsigned, nil
		default:
			hash.Reset()
			if err := spool(request, hash); err != nil {
				return "", err
			}
		}
	}
	return hex.EncodeToString(hash.Sum(nil)), nil
}

type joined struct {
	io.Reader
	io.Closer
}

// spool moves the body into a temporary file, and copies it to hash on the way.
func spool(request *http.Request, hash io.Writer) error {
	file, err := os.CreateTemp("", "leasegate-body-")
	if err != nil {
		return err
	}
	spooled := &tempFile{File: file, stillNamed: os.Remove(file.Name()) != nil}
	length, err := io.Copy(io.MultiWriter(file, hash), io.LimitReader(request.Body, maxSpooled+1))
	if err == nil && length > maxSpooled {
		err = errTooLong
	}
	if err != nil {
		spooled.Close()
		return err
	}
	request.Body.Close()
	request.Body = joined{io.NewSectionReader(file, 0, length), spooled}
	return nil
}

// tempFile loses its name at once, so that a crash leaves nothing behind, except
// on Windows, which cannot remove an open file.
type tempFile struct {
	*os.File
	stillNamed bool
}

func (f *tempFile) Close() error {
	err := f.File.Close()
	if f.stillNamed {
		err = errors.Join(err, os.Remove(f.Name()))
	}
	return err
}
