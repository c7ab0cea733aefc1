// A server on the TypeScript SDK's Tasks, for tests/it/interop.rs. With --http it prints its URL.

import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer, type CallToolResult, type InputRequests } from "@modelcontextprotocol/server";
import { InMemoryTaskStore, TasksExtension, type TaskHandle } from "@modelcontextprotocol/server/ext/tasks";
import { serveStdio } from "@modelcontextprotocol/server/stdio";

const store = new InMemoryTaskStore();

function result(text: string): CallToolResult {
  return { content: [{ type: "text", text }] };
}

async function ask(task: TaskHandle, keys: string[]): Promise<string[]> {
  const requests: InputRequests = {};
  for (const message of keys) {
    requests[message] = {
      method: "elicitation/create",
      params: { mode: "form", message, requestedSchema: { type: "object", properties: { word: { type: "string" } } } },
    };
  }
  const answers = await task.requireInput(requests);
  return keys.map((key) => (answers[key] as unknown as { content: { word: string } }).content.word);
}

const work: Record<string, (task: TaskHandle) => Promise<void>> = {
  quick: (task) => task.complete(result("done")),
  ask_twice: async (task) => {
    const words = [...(await ask(task, ["a", "b"])), ...(await ask(task, ["c"]))];
    await task.complete(result(words.join(" ")));
  },
  tool_error: (task) => task.complete({ ...result("no such file"), isError: true }),
  rpc_error: (task) => task.fail({ code: 7, message: "out of paper" }),
  hold: (task) => task.status("waiting to be cancelled"),
};

function build(): McpServer {
  const tasks = new TasksExtension(store, { defaultPollIntervalMs: 20 });
  const server = new McpServer({ name: "typescript-tasks", version: "1" }, { extensions: [tasks] });
  for (const [name, run] of Object.entries(work)) {
    server.registerTool(name, {}, async (ctx) => {
      const task = await tasks.create(ctx);
      run(store.handle(task.taskId)).catch(console.error);
      return task;
    });
  }
  return server;
}

if (process.argv.includes("--http")) {
  const http = createServer(toNodeHandler(createMcpHandler(build)));
  http.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${(http.address() as AddressInfo).port}/mcp`));
} else {
  serveStdio(build, { onerror: console.error });
}
