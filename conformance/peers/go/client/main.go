// A client on the Go SDK.
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/exec"
	"reflect"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"peers/contract"
)

const unknown = "com.example/unknown"

var trace = map[string]any{"spans": []any{1.0, 2.5, "世界"}, "parent": nil}

func expect(what string, observed, expected any) {
	if !reflect.DeepEqual(observed, expected) {
		log.Fatalf("%s is %#v, not %#v", what, observed, expected)
	}
}

func must[T any](value T, err error) T {
	expect("the error", err, nil)
	return value
}

func check(ctx context.Context, session *mcp.ClientSession, progress <-chan float64) {
	expect("the extension", session.InitializeResult().Capabilities.Extensions[contract.Extension], map[string]any{})
	tools := must(session.ListTools(ctx, nil)).Tools
	expect("whether welcome is listed", slices.ContainsFunc(tools, func(tool *mcp.Tool) bool { return tool.Name == "welcome" }), true)

	params := &contract.ShoutParams{Text: "héllo"}
	params.Meta = mcp.Meta{contract.Trace: trace}
	shouted := must(mcp.CallCustomMethod[*contract.ShoutParams, *contract.ShoutResult](ctx, session, contract.Shout, params))
	expect("the shout", shouted.Text, "HÉLLO")
	expect("the trace of the shout", shouted.Meta[contract.Trace], trace)

	call := &mcp.CallToolParams{Name: "welcome", Meta: mcp.Meta{contract.Trace: trace}}
	call.SetProgressToken("welcome")
	greeted := must(session.CallTool(ctx, call))
	expect("the greeting", greeted.Content, []mcp.Content{&mcp.TextContent{Text: "Hello, Zoë!"}})
	expect("the trace of the greeting", greeted.Meta[contract.Trace], trace)
	expect("the progress", <-progress, 1.0)

	_, err := mcp.CallCustomMethod[*contract.ShoutParams, *contract.ShoutResult](ctx, session, unknown, params)
	var refusal *jsonrpc.Error
	if !errors.As(err, &refusal) || refusal.Code != jsonrpc.CodeMethodNotFound {
		log.Fatalf("an unknown method ended with %v", err)
	}
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: client VERSION URL|COMMAND...")
	}
	version, target := os.Args[1], os.Args[2]
	progress := make(chan float64, 8)
	client := mcp.NewClient(&mcp.Implementation{Name: "go-peer", Version: "1.0.0"}, &mcp.ClientOptions{
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Zoë"}}, nil
		},
		ProgressNotificationHandler: func(_ context.Context, request *mcp.ProgressNotificationClientRequest) {
			progress <- request.Params.Progress
		},
	})
	for _, method := range []string{contract.Shout, unknown} {
		expect("the error", mcp.AddSendingCustomMethod[*contract.ShoutParams, *contract.ShoutResult](client, method), nil)
	}

	var transport mcp.Transport = &mcp.StreamableClientTransport{Endpoint: target}
	if !strings.HasPrefix(target, "http://") {
		transport = &mcp.CommandTransport{Command: exec.Command(target, os.Args[3:]...)}
	}
	ctx := context.Background()
	session := must(client.Connect(ctx, transport, &mcp.ClientSessionOptions{ProtocolVersion: version}))
	expect("the protocol version", session.InitializeResult().ProtocolVersion, version)
	check(ctx, session, progress)
	expect("the error of closing", session.Close(), nil)
}
