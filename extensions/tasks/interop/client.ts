// The TypeScript SDK's Tasks client against our `everything` server.
// Usage: node client.ts (URL | COMMAND ARGUMENT...)

import assert from "node:assert/strict";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { TasksClientExtension, type DetailedTask } from "@modelcontextprotocol/client/ext/tasks";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [target, ...args] = process.argv.slice(2);
const tasks = new TasksClientExtension();
const client = new Client(
  { name: "typescript-tasks", version: "1" },
  { capabilities: { elicitation: { form: {} } }, extensions: [tasks], versionNegotiation: { mode: { pin: "2026-07-28" } } },
);
client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: { name: "Ann" } }));
await client.connect(
  target.startsWith("http:")
    ? new StreamableHTTPClientTransport(new URL(target))
    : new StdioClientTransport({ command: target, args }),
);

async function start(name: string, input: Record<string, unknown> = {}): Promise<string> {
  const outcome = await tasks.callTool({ name, arguments: input });
  assert.equal(outcome.kind, "task", name);
  return outcome.task.taskId;
}

// One answer at a time, so that some are partial.
async function answerOne(task: DetailedTask): Promise<void> {
  if (task.status !== "input_required") return;
  const [key] = Object.keys(task.inputRequests);
  await tasks.update(task.taskId, { [key]: { action: "accept", content: { name: "Bo", confirm: true } } });
}

function follow(id: string): Promise<DetailedTask> {
  return tasks.waitFor(id, { pollIntervalMs: 20, onUpdate: answerOne, signal: AbortSignal.timeout(60_000) });
}

async function expectResult(id: string, text: string, isError = false): Promise<void> {
  const task = await follow(id);
  assert.equal(task.status, "completed");
  assert.deepEqual([task.result.content, task.result.isError ?? false], [[{ type: "text", text }], isError]);
}

assert.equal((await tasks.callTool({ name: "greet", arguments: { name: "Ann" } })).kind, "result");
await expectResult(await start("slow_compute", { seconds: 0 }), "Computed for 0 s");
await expectResult(await start("multi_input"), "Bo confirmed: true");
await expectResult(await start("test_tool_with_task"), "Hello, Ann!");
await expectResult(await start("failing_job"), "The job failed", true);

const failed = await follow(await start("protocol_error_job"));
assert.equal(failed.status, "failed");
assert.equal(failed.error.code, -32603);

const slow = await start("slow_compute", { seconds: 600 });
assert.equal((await tasks.get(slow)).status, "working");
await tasks.cancel(slow);
assert.equal((await follow(slow)).status, "cancelled");
await assert.rejects(tasks.get("unknown"), { code: -32602 });

await client.close();
console.log("The TypeScript client passed");
