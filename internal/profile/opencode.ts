// Parley's plugin for OpenCode. It makes OpenCode ask before it edits or runs a
// command, adds the modes that other agents have, and applies the session's
// system prompt and limits. It also notes what report.go reads.
import { appendFileSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";

type Action = "allow" | "ask" | "deny";
type Rules = Record<string, Action>;
type Permission = Record<string, Action | Rules>;

interface Agent {
  mode?: "primary" | "subagent" | "all";
  description?: string;
  prompt?: string;
  steps?: number;
  disable?: boolean;
  permission?: Permission;
}

interface Config {
  permission?: Permission;
  agent?: Record<string, Agent>;
  mcp?: Record<string, unknown>;
}

interface Settings {
  systemPrompt?: { text: string; replace?: boolean };
  tools?: string[];
  maxTurns?: number;
  mode?: string;
  mcpServers?: string[];
  reportFile: string;
}

interface Tokens {
  input: number;
  output: number;
  reasoning: number;
  cache: { read: number; write: number };
}

interface BusEvent {
  type: string;
  properties: {
    id: string;
    sessionID: string;
    part?: { type: string; tokens?: Tokens; cost?: number };
    error?: { name: string; data?: { statusCode?: number } };
  };
}

interface Client {
  session: { get(request: { path: { id: string } }): Promise<{ data?: { parentID?: string } }> };
  postSessionIdPermissionsPermissionId(request: { path: { id: string; permissionID: string }; body: { response: "reject" } }): Promise<unknown>;
}

interface Hooks {
  event(input: { event: BusEvent }): Promise<void>;
  config(config: Config): Promise<void>;
  "chat.message"(): Promise<void>;
  "tool.execute.before"(input: { tool: string }, output: { args: { command?: string } }): Promise<void>;
  "experimental.chat.system.transform"(input: unknown, output: { system: string[] }): Promise<void>;
}

const settings: Settings = {/* settings */};

function matches(wildcard: string, name: string): boolean {
  const pattern = wildcard.replace(/[.+^${}()|[\]\\]/g, "\\$&").replaceAll("*", ".*").replaceAll("?", ".");
  return new RegExp(`^${pattern}$`).test(name);
}

// The last matching rule wins, so a key must move to the end when it is set.
function setLast<T>(object: Record<string, T>, key: string, value: NoInfer<T>): void {
  delete object[key];
  object[key] = value;
}

// rulesFor flattens what the layers say about one tool. Whatever they do not
// deny becomes atMost, if that is given.
function rulesFor(tool: string, layers: Permission[], atMost?: Action): Rules {
  const rules: Rules = {};
  for (const [key, value] of layers.flatMap((layer) => Object.entries(layer))) {
    if (!matches(key, tool)) continue;
    for (const [pattern, action] of Object.entries(typeof value === "string" ? { "*": value } : value)) {
      setLast(rules, pattern, action === "deny" ? action : (atMost ?? action));
    }
  }
  return rules;
}

// defaults restates OpenCode's own rules, which those set here would hide.
function defaults(agent: string, tool: string): Permission {
  if (tool === "edit" && (agent === "plan" || agent === "explore")) return {};
  if (tool === "read") return { read: { "*": "allow", "*.env": "ask", "*.env.*": "ask" } };
  return { "*": tool === "external_directory" ? "ask" : "allow" };
}

// mcpTools returns a wildcard for each server's tools, then the narrower keys
// that the user has rules for.
function mcpTools(config: Config, own: Permission = {}): string[] {
  const servers: string[] = [...Object.keys(config.mcp ?? {}), ...(settings.mcpServers ?? [])];
  const wildcards: string[] = servers.map((server) => `${server.replace(/[^\w-]/g, "_")}_*`);
  const keys: string[] = Object.keys({ ...config.permission, ...own });
  return [...wildcards, ...keys.filter((key) => wildcards.some((wildcard) => matches(wildcard, key)))];
}

function configure(name: string, agent: Agent, config: Config): Agent {
  const own: Permission = agent.permission ?? {};
  const isSubagent: boolean = agent.mode === "subagent" || name === "general" || name === "explore";
  // A command or the task tool can name any agent, so none may exceed the chosen mode.
  const mode: string | undefined = isSubagent || name === settings.mode ? settings.mode : "ask";
  const guarded: string[] = mode === "full-access" ? [] : ["bash", ...mcpTools(config, own), ...(mode === "edit" ? [] : ["edit"])];
  // A subagent's questions never reach an ACP client.
  const guard: Action = isSubagent ? "deny" : "ask";

  const permission: Permission = { ...own };
  if (settings.tools) setLast(permission, "*", "deny");
  for (const tool of settings.tools ? [...settings.tools, "external_directory"] : guarded) {
    const atMost: Action | undefined = guarded.some((key) => matches(key, tool)) ? guard : undefined;
    setLast(permission, tool, rulesFor(tool, [defaults(name, tool), config.permission ?? {}, own], atMost));
  }
  const prompt: string | undefined = settings.systemPrompt?.replace && !isSubagent ? settings.systemPrompt.text : agent.prompt;
  return { ...agent, permission, prompt, steps: settings.maxTurns ?? agent.steps };
}

// OpenCode's own tools, each of which asks, only reads, or changes nothing outside the session.
const builtIn: string[] = `apply_patch bash edit execute glob grep invalid list_mcp_resource_templates list_mcp_resources lsp plan_exit
  question read read_mcp_resource skill task todowrite webfetch websearch write`.split(/\s+/);
let asking: string[] = builtIn;

// A custom tool or a plugin's tool has no way to be asked about.
function refuseUnaskable(tool: string): void {
  if (settings.mode === "full-access" || asking.some((key) => matches(key, tool))) return;
  if (readFileSync(join(dirname(settings.reportFile), "policy"), "utf8") === "approve-all") return;
  throw new Error("This tool cannot ask for permission, so it is denied unless the policy approves everything.");
}

// OpenCode asks about each program in a command but cd, and so not at all about
// `> file` or `cd . > file`. A command that does not plainly name one is given one.
function askable(command: string): string {
  const first: string | undefined = /^\s*(?:cd +(?:[\w./~-]+|'[^']*'|"[\w ./~-]*") *(?:&&|;)\s*)?([\w./~-]+)(?:\s|$)(?!\s*\()/.exec(command)?.[1];
  const noProgram: RegExp = /^(\d+|cd|chdir|popd|pushd|push-location|set-location|case|for|select|if|while|until|function|declare|typeset|export|local|readonly|unset|unsetenv)$/;
  // Windows has shells with no such word as true.
  return (first && !noProgram.test(first)) || process.platform === "win32" ? command : `true; ${command}`;
}

// A fork repeats the steps that it copies, before any prompt.
let prompted: boolean = false;

// OpenCode's own answer counts only a turn's last model call, and has no HTTP status.
function report({ part, error }: BusEvent["properties"]): void {
  const note = (line: object): void => appendFileSync(settings.reportFile, `${JSON.stringify(line)}\n`);
  if (error) note({ status: error.name === "ProviderAuthError" ? 401 : error.data?.statusCode });
  if (!prompted || part?.type !== "step-finish" || !part.tokens) return;
  const { input, output, reasoning, cache } = part.tokens;
  const totalTokens: number = input + output + reasoning + cache.read + cache.write;
  const tokens: object = { inputTokens: input, outputTokens: output, thoughtTokens: reasoning, cachedReadTokens: cache.read, cachedWriteTokens: cache.write };
  note({ usage: { ...tokens, totalTokens, ...(part.cost ? { cost: part.cost, currency: "USD" } : {}) } });
}

export const Parley = async ({ client }: { client: Client }): Promise<Hooks> => ({
  async config(config: Config): Promise<void> {
    const own: Record<string, Agent> = config.agent ?? {};
    const mode = (description: string): Agent => ({ ...own.build, description, mode: "primary", disable: false });
    const agents: Record<string, Agent> = {
      build: {}, plan: {}, general: {}, explore: {}, title: {}, summary: {}, compaction: {},
      ask: mode("Asks before it edits or runs a command."),
      edit: mode("Edits freely, and asks before it runs a command."),
      "full-access": mode("Edits and runs commands without asking."),
      ...own,
    };
    for (const [name, agent] of Object.entries(agents)) {
      const needsNoTools: boolean = ["title", "summary", "compaction"].includes(name);
      agents[name] = needsNoTools ? { ...agent, permission: { "*": "deny" } } : configure(name, agent, config);
    }
    config.agent = agents;
    asking = [...builtIn, ...mcpTools(config)];
  },

  async "tool.execute.before"({ tool }: { tool: string }, { args }: { args: { command?: string } }): Promise<void> {
    refuseUnaskable(tool);
    if (tool === "bash" && args.command && settings.mode !== "full-access") args.command = askable(args.command);
  },

  async "chat.message"(): Promise<void> {
    prompted = true;
  },

  async event({ event }: { event: BusEvent }): Promise<void> {
    if (event.type === "message.part.updated" || event.type === "session.error") report(event.properties);
    if (event.type !== "permission.asked") return;
    // Any other question from a subagent would leave the turn waiting for ever.
    const { id: permissionID, sessionID: id } = event.properties;
    if (!(await client.session.get({ path: { id } })).data?.parentID) return;
    await client.postSessionIdPermissionsPermissionId({ path: { id, permissionID }, body: { response: "reject" } });
  },

  async "experimental.chat.system.transform"(_input: unknown, output: { system: string[] }): Promise<void> {
    if (settings.systemPrompt && !settings.systemPrompt.replace) output.system[0] += `\n\n${settings.systemPrompt.text}`;
  },
});
