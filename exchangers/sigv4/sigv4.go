// Package sigv4 signs requests to AWS and to servers that follow it, with
// Signature Version 4.
//
// The secret key never goes on the wire. Whatever the caller signed with is
// removed, and at most 1 MiB of a body is held in memory.
package sigv4

import (
	"context"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/smithy-go/encoding/httpbinding"

	"github.com/leasegate/leasegate/exchangers"
	"github.com/leasegate/leasegate/exchangers/internal/fields"
	"github.com/leasegate/leasegate/secret"
)

// Exchanger is the aws_sigv4 credential type.
type Exchanger struct {
	AccessKeyID     secret.Value `yaml:"access_key_id,required"`
	SecretAccessKey secret.Value `yaml:"secret_access_key,required"`
	SessionToken    secret.Value `yaml:"session_token"`
	Region          string       `yaml:"region,required"`
	// Service is the signing name, as in "s3" or "bedrock".
	Service string `yaml:"service,required"`
}

// New returns an Exchanger with its defaults.
func New() exchangers.Exchanger { return &Exchanger{} }

// StaticType implements [exchangers.Static].
func (*Exchanger) StaticType() string { return "custom" }

var scopePart = regexp.MustCompile(`^[\w-]+$`)

// Validate implements [exchangers.Validator].
func (e *Exchanger) Validate() error {
	var faults fields.Faults
	if !scopePart.MatchString(e.Region) {
		faults.Add("region", "must be the name of a region, as in us-east-1")
	}
	if !scopePart.MatchString(e.Service) {
		faults.Add("service", "must be a signing name, as in s3")
	}
	return faults.Err()
}

// Exchange returns the secret key as the token, so that the gateway scrubs it from replies.
func (e *Exchanger) Exchange(context.Context, exchangers.Request) (exchangers.Token, error) {
	return exchangers.Token{Value: e.SecretAccessKey}, nil
}

// Signer implements [exchangers.Signing].
func (e *Exchanger) Signer(token exchangers.Token) (exchangers.Signer, error) {
	isS3 := e.Service == "s3"
	return &signer{config: e, key: token.Value, isS3: isS3,
		v4: v4.NewSigner(func(options *v4.SignerOptions) { options.DisableURIPathEscaping = isS3 }),
	}, nil
}

type signer struct {
	config *Exchanger
	key    secret.Value
	isS3   bool
	v4     *v4.Signer
}

// Secrets implements [exchangers.Revealing]. AWS quotes the session token when a signature does not match.
func (s *signer) Secrets() []secret.Value {
	if s.config.SessionToken.IsZero() {
		return nil
	}
	return []secret.Value{s.config.SessionToken}
}

func (*signer) Observe(*http.Response) (again bool) { return false }

func (s *signer) Sign(request *http.Request) error {
	if err := unsign(request); err != nil {
		return err
	}
	hash, err := s.payloadHash(request)
	if err != nil {
		return err
	}
	if s.isS3 || request.Header.Get(hashHeader) != "" {
		request.Header.Set(hashHeader, hash)
	}
	if s.isS3 {
		spellAsS3Does(request.URL)
	}
	return s.v4.SignHTTP(request.Context(), aws.Credentials{
		AccessKeyID: s.config.AccessKeyID.Reveal(), SecretAccessKey: s.key.Reveal(), SessionToken: s.config.SessionToken.Reveal(),
	}, request, hash, s.config.Service, s.config.Region, time.Now())
}

var errMalformedQuery = &exchangers.Error{Failure: exchangers.Permanent,
	Problem: "a malformed query cannot be signed", Hint: "write a plain % as %25"}

// unsign removes the signature that a caller's SDK made with its dummy keys.
func unsign(request *http.Request) error {
	for _, name := range []string{"Authorization", "X-Amz-Date", "X-Amz-Security-Token"} {
		request.Header.Del(name)
	}
	// The signer drops a parameter that it cannot parse, which would make this another request.
	query, err := url.ParseQuery(strings.ReplaceAll(request.URL.RawQuery, ";", "%3B"))
	if err != nil {
		return errMalformedQuery
	}
	for _, name := range []string{"Algorithm", "Credential", "Date", "Expires", "Security-Token", "Signature", "SignedHeaders"} {
		query.Del("X-Amz-" + name)
	}
	request.URL.RawQuery = query.Encode()
	return nil
}

// spellAsS3Does escapes each segment in the one way that S3 checks a signature against.
func spellAsS3Does(address *url.URL) {
	segments := strings.Split(address.EscapedPath(), "/")
	for i, segment := range segments {
		plain, _ := url.PathUnescape(segment) // EscapedPath is always well formed
		segments[i] = httpbinding.EscapePath(plain, true)
	}
	address.RawPath = strings.Join(segments, "/")
}
