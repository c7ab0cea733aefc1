// The `echo` tool on the Go SDK.
package main

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"runtime/debug"

	"github.com/google/jsonschema-go/jsonschema"
	"github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/segmentio/encoding/json"
)

type position struct {
	X float64 `json:"x"`
	Y float64 `json:"y"`
}

type record struct {
	ID   uint64   `json:"id"`
	Name string   `json:"name"`
	Tags []string `json:"tags"`
	Pos  position `json:"pos"`
	OK   bool     `json:"ok"`
}

type arguments struct {
	Text string   `json:"text"`
	Data []record `json:"data,omitempty"`
}

// echo decodes its own arguments, because the SDK's typed handlers also check them against the schema.
func echo(_ context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	var args arguments
	if err := json.Unmarshal(request.Params.Arguments, &args); err != nil {
		return nil, err
	}
	text := args.Text
	if args.Data != nil {
		text = fmt.Sprintf("%s:%d", text, len(args.Data))
	}
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: text}}}, nil
}

func serve(args []string) error {
	schema, err := jsonschema.For[arguments](nil)
	if err != nil {
		return err
	}
	server := mcp.NewServer(&mcp.Implementation{Name: "echo", Version: "1"}, nil)
	server.AddTool(&mcp.Tool{Name: "echo", InputSchema: schema}, echo)

	switch {
	case len(args) == 1 && args[0] == "stdio":
		return server.Run(context.Background(), &mcp.StdioTransport{})
	case len(args) == 2 && args[0] == "http":
		options := &mcp.StreamableHTTPOptions{Stateless: true, JSONResponse: true}
		handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)
		return http.ListenAndServe(args[1], handler)
	default:
		return fmt.Errorf("usage: %s <stdio | http HOST:PORT>", os.Args[0])
	}
}

func main() {
	// With so small a heap, the default of 100 would collect every few calls.
	debug.SetGCPercent(800)
	if err := serve(os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}
