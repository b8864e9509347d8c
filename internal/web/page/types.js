// The members of the API's objects that the page reads. /v1/openapi.json has them all.

/**
 * @typedef {{code: string, message: string, remedy?: string, cause?: Fault}} Fault
 * @typedef {{type: string, text?: string, data?: string, mimeType?: string, uri?: string, name?: string,
 *   resource?: {uri: string, mimeType?: string, text?: string, blob?: string}}} Block
 * @typedef {{steering?: boolean, embeddedContext?: boolean}} Capabilities
 * @typedef {{totalTokens?: number, inputTokens?: number, outputTokens?: number, contextUsed?: number, contextSize?: number, cost?: number, currency?: string}} Usage
 * @typedef {{value: string, name: string, description?: string}} Choice
 * @typedef {{id: string, name: string, category?: string, value: string, choices?: Choice[]}} Option
 * @typedef {{title?: string, mode?: string, model?: string, effort?: string, modes?: Choice[], models?: Choice[], options?: Option[]}} Metadata
 * @typedef {{path: string, changeType: string, oldPath?: string, oldText?: string, newText?: string, patch?: string}} Diff
 * @typedef {{block?: Block, diff?: Diff, terminalId?: string}} ToolContent
 * @typedef {{id: string, kind: string, toolKind?: string, toolName?: string, phase: string, title?: string, target?: string,
 *   content?: ToolContent[], input?: unknown, output?: unknown, failureReason?: string}} Operation
 * @typedef {{id: string, operationId?: string, status: string, command?: string, output: string, truncated?: boolean,
 *   exit?: {code: number, signal?: string}, append?: boolean}} Terminal
 * @typedef {{content: string, status?: string}} Step
 * @typedef {{id: string, kind: string, turnId?: string, text?: string, attachments?: Block[], plan?: Step[], operation?: Operation,
 *   diffs?: Diff[], severity?: string, append?: boolean}} Entry
 * @typedef {{id: string, status: string, stopReason?: string, usage?: Usage, error?: Fault, startedAt?: string, completedAt?: string}} Turn
 * @typedef {{entries?: Entry[], turns?: Turn[], terminals?: Terminal[], metadata?: Metadata, usage?: Usage}} Changes
 * @typedef {{type?: string, title?: string, description?: string, default?: unknown, enum?: string[], const?: string, oneOf?: Schema[], anyOf?: Schema[],
 *   items?: Schema, minimum?: number, maximum?: number, properties?: Record<string, Schema>, required?: string[]}} Schema
 * @typedef {{id: string, kind: string, title: string, operation?: Operation, canAlways?: boolean, schema?: Schema, url?: string, audience?: string}} Request
 * @typedef {{id: string, status: string, preview: string}} QueuedTurn
 * @typedef {{id: string, agent: string, cwd: string, name?: string, status: string, createdAt?: string, lastPromptAt?: string, metadata?: Metadata,
 *   capabilities?: Capabilities, activeTurn?: string, queue?: QueuedTurn[], requests?: Request[], usage?: Usage, lastError?: Fault}} Session
 */
export {};
