// A host with roots, sampling and elicitation, on the Go SDK. See ../../../proxy/differential/README.md.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func transport(target string, args []string) mcp.Transport {
	switch {
	case strings.HasSuffix(target, "/sse"):
		return &mcp.SSEClientTransport{Endpoint: target}
	case strings.HasPrefix(target, "http://"):
		return &mcp.StreamableClientTransport{Endpoint: target}
	}
	command := exec.Command(target, args...)
	command.Stderr = os.Stderr
	return &mcp.CommandTransport{Command: command}
}

func main() {
	var calls []*mcp.CallToolParams
	if len(os.Args) < 4 || json.Unmarshal([]byte(os.Args[2]), &calls) != nil {
		log.Fatal("usage: host ROOT CALLS URL|COMMAND...")
	}
	client := mcp.NewClient(&mcp.Implementation{Name: "go-host", Version: "1"}, &mcp.ClientOptions{
		CreateMessageHandler: func(context.Context, *mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
			return &mcp.CreateMessageResult{Role: "assistant", Model: "none", Content: &mcp.TextContent{Text: "Sampled"}}, nil
		},
		ElicitationHandler: func(context.Context, *mcp.ElicitRequest) (*mcp.ElicitResult, error) {
			return &mcp.ElicitResult{Action: "accept", Content: map[string]any{"name": "Zoë"}}, nil
		},
	})
	client.AddRoots(&mcp.Root{URI: os.Args[1]})
	input := bufio.NewScanner(os.Stdin)
	proceed := func(step string) {
		fmt.Println(step)
		input.Scan()
	}

	ctx := context.Background()
	session := must(client.Connect(ctx, transport(os.Args[3], os.Args[4:]), nil))
	offered := session.InitializeResult().Capabilities
	must(session.ListTools(ctx, nil))
	if offered.Prompts != nil {
		must(session.ListPrompts(ctx, nil))
	}
	if offered.Resources != nil {
		must(session.ListResources(ctx, nil))
	}
	proceed("listed")
	for _, call := range calls {
		call.SetProgressToken(call.Name)
		if _, err := session.CallTool(ctx, call); err != nil {
			log.Print(err)
		}
	}
	proceed("called")
	if err := session.Close(); err != nil {
		log.Print(err)
	}
}
