// The published schema of the Apps extension.

import assert from "node:assert/strict";
import schema from "@modelcontextprotocol/ext-apps/schema.json" with { type: "json" };
import { Ajv2020 } from "ajv/dist/2020.js";

export const APPS = "io.modelcontextprotocol/ui";

const ajv = new Ajv2020();

export function assertFits(definition: keyof typeof schema.$defs, value: unknown): void {
  assert.ok(ajv.validate(schema.$defs[definition], value), `${definition}: ${ajv.errorsText()}`);
}

// So that a schema which accepts anything cannot pass for a check.
assert.throws(() => assertFits("McpUiResourceMeta", { permissions: { camera: true } }));
