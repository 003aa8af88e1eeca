// Package clienttest runs the official Go and TypeScript MCP clients, and the snippets
// of the docs, against two replicas that take turns. It has only tests.
//
// Those in TypeScript need `npm ci` in testdata.
package clienttest
