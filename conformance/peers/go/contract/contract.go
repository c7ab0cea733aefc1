// Package contract has what the server and the client on the Go SDK share. See ../../README.md.
package contract

import "github.com/modelcontextprotocol/go-sdk/mcp"

// The names that every peer uses.
const (
	Extension = "com.example/peers"
	Shout     = "com.example/shout"
	Trace     = "com.example/trace"
)

// ShoutParams are the params of [Shout].
type ShoutParams struct {
	mcp.ParamsBase
	Text string `json:"text"`
}

// ShoutResult is the result of [Shout].
type ShoutResult struct {
	mcp.ResultBase
	Text string `json:"text"`
}
