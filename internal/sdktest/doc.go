// Package sdktest points real clients, unmodified, at the built gateway: the
// OpenAI, Anthropic and GitHub SDKs, grpc-go, git and curl.
//
// It is a module of its own, so that the product does not depend on them, and it
// imports nothing of the product. Run "go test" in this folder.
package sdktest
