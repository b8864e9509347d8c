// Parley's extension for pi. pi never asks before it acts and its ACP adapter
// hides model errors, so this asks through a dialog and reports through a
// notification. pi.go reads both. It also adds modes, MCP servers and usage,
// which the adapter lacks.
import { appendFileSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { ExtensionAPI } from "@earendil-works/pi-coding-agent";

interface Settings {
  systemPrompt?: { text: string; replace?: boolean };
  tools?: string[];
  maxTurns?: number;
  mode?: string;
  mcpServers?: string[];
  reportFile: string;
}

const settings: Settings = {/* settings */};
const readOnly: string[] = ["read", "grep", "find", "ls", "tool_search"];

// The file is read for each call, so that a change of mode binds at once.
function currentMode(): string {
  return readFileSync(join(dirname(settings.reportFile), "mode"), "utf8");
}

// pi takes patterns in --tools, and leaves MCP tools outside that list callable.
function isAllowed(tool: string): boolean {
  const matches = (pattern: string): boolean => new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`).test(tool);
  return settings.tools?.some(matches) ?? true;
}

function addMcpServers(pi: ExtensionAPI): void {
  const servers: Record<string, Parameters<ExtensionAPI["registerMcpServer"]>[1]> = JSON.parse(process.env.PARLEY_PI_MCP ?? "{}");
  delete process.env.PARLEY_PI_MCP; // it holds secrets, which commands would inherit
  for (const [name, config] of Object.entries(servers)) pi.registerMcpServer(name, config);
}

export default function (pi: ExtensionAPI): void {
  let turns: number = 0;
  let failure: string | undefined;

  addMcpServers(pi);

  pi.on("before_agent_start", (event) => {
    turns = 0;
    failure = undefined;
    const prompt = settings.systemPrompt;
    if (!prompt) return;
    if (prompt.replace) return { systemPrompt: prompt.text };
    // Returning a prompt would discard the sections that later extensions add.
    const options = event.systemPromptOptions;
    if (!options || options.forceSystemPrompt !== undefined) return { systemPrompt: `${event.systemPrompt}\n\n${prompt.text}` };
    options.sections.instructions = prompt.text;
  });

  pi.on("tool_call", async (event, ctx) => {
    if (!isAllowed(event.toolName)) {
      return { block: true, reason: "This tool is not allowed in this session." };
    }
    const mode: string = currentMode();
    if (readOnly.includes(event.toolName) || mode === "full-access") return;
    if (mode === "edit" && ["write", "edit"].includes(event.toolName)) return;
    if (mode === "plan") return { block: true, reason: "This tool is denied in plan mode." };
    const call: string = JSON.stringify({ id: event.toolCallId, name: event.toolName, input: event.input });
    if (!(await ctx.ui.confirm("parley:permission", call, { signal: ctx.signal }))) {
      return { block: true, reason: "The user denied this tool call." };
    }
  });

  pi.on("turn_end", (event, ctx) => {
    if (event.message.role !== "assistant") return;
    const { input, output, cacheRead, cacheWrite, totalTokens, cost } = event.message.usage;
    const priced: object = cost.total > 0 ? { cost: cost.total, currency: "USD" } : {};
    const usage: object = { inputTokens: input, outputTokens: output, cachedReadTokens: cacheRead, cachedWriteTokens: cacheWrite, totalTokens, ...priced };
    appendFileSync(settings.reportFile, `${JSON.stringify({ usage })}\n`);
    if (failure?.startsWith("Stopped")) return;
    // A retry that succeeds clears the failure.
    failure = event.message.stopReason === "error" ? `Model error: ${event.message.errorMessage ?? ""}` : undefined;
    if (event.toolResults.length > 0 && ++turns === settings.maxTurns) {
      failure = `Stopped at the limit of ${turns} model turns`;
      ctx.abort();
    }
  });

  pi.on("agent_settled", (_event, ctx) => {
    if (failure) ctx.ui.notify(failure, "error");
  });
}
