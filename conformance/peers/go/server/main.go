// A server on the Go SDK.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"peers/contract"
)

func shout(_ context.Context, _ *mcp.ServerSession, params *contract.ShoutParams) (*contract.ShoutResult, error) {
	result := &contract.ShoutResult{Text: strings.ToUpper(params.Text)}
	result.Meta = mcp.Meta{contract.Trace: params.Meta[contract.Trace]}
	return result, nil
}

func welcome(ctx context.Context, request *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
	if answer, ok := request.Params.InputResponses["who"].(*mcp.ElicitResult); ok {
		return &mcp.CallToolResult{
			Content: []mcp.Content{&mcp.TextContent{Text: fmt.Sprintf("Hello, %s!", answer.Content["name"])}},
			Meta:    mcp.Meta{contract.Trace: request.Params.Meta[contract.Trace]},
		}, nil, nil
	}
	if token := request.Params.GetProgressToken(); token != nil {
		progress := &mcp.ProgressNotificationParams{ProgressToken: token, Progress: 1, Total: 1}
		if err := request.Session.NotifyProgress(ctx, progress); err != nil {
			return nil, nil, err
		}
	}
	question := &mcp.ElicitParams{
		Message: "Who is there?",
		RequestedSchema: map[string]any{
			"type":       "object",
			"properties": map[string]any{"name": map[string]any{"type": "string"}},
		},
	}
	return &mcp.CallToolResult{InputRequests: mcp.InputRequestMap{"who": question}}, nil, nil
}

func main() {
	overHTTP := flag.Bool("http", false, "serve on loopback and print the URL")
	stateless := flag.Bool("stateless", false, "keep no HTTP sessions, which the SDK requires for 2026-07-28")
	flag.Parse()

	capabilities := &mcp.ServerCapabilities{}
	capabilities.AddExtension(contract.Extension, nil)
	server := mcp.NewServer(&mcp.Implementation{Name: "go-peer", Version: "1.0.0"}, &mcp.ServerOptions{Capabilities: capabilities})
	mcp.AddTool(server, &mcp.Tool{Name: "welcome", Description: "Asks for a name, and greets it"}, welcome)
	if err := mcp.AddReceivingCustomMethod(server, contract.Shout, shout); err != nil {
		log.Fatal(err)
	}

	if !*overHTTP {
		if err := server.Run(context.Background(), &mcp.StdioTransport{}); err != nil {
			log.Fatal(err)
		}
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("http://%s/mcp\n", listener.Addr())
	options := &mcp.StreamableHTTPOptions{Stateless: *stateless}
	log.Fatal(http.Serve(listener, mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return server }, options)))
}
