// What the page reads of the gateway's answers. Times are milliseconds since 1970.

interface Usage { input: number; output: number; cacheRead?: number; cacheWrite?: number; costMicros?: number }
interface Cap { tokens?: number; usd?: number }
interface Period { used: Usage; maxTokens?: number; maxUsd?: number }
interface Totals { totalTokens: number; totalCost: number; missingCostEntries: number }
interface Share { totals: Totals; agentId?: string; provider?: string; model?: string; tenant?: string }

interface RunRow {
  key: string; source: string; sessionKey: string; state: string; input: string; usage: Usage;
  acceptedAt: number; startedAt?: number; endedAt?: number;
  model?: string; error?: string; mergedInto?: string; parent?: string; agentId?: string; tenant?: string; user?: string;
}
interface RunStep { kind: string; at: number; durationMs: number; text: string; name?: string; usage?: Usage; isError?: boolean; retries?: string[] }
interface RunPause { cause: string; from: number; until: number }
interface RunDetails extends RunRow {
  ts: number; steps: RunStep[]; reply?: string; truncated?: boolean; pauses?: RunPause[]; deliveries?: Delivery[]; children?: RunRow[];
}
interface Delivery {
  key: string; state: string; route: { channel: string; to?: string }; preview: string;
  createdAt: number; closedAt?: number; parts: number; partsSent: number; error?: string;
}

interface Session { key: string; agentId: string; label?: string; derivedTitle?: string; updatedAt: number; hasActiveRun: boolean }
interface Attachment { blob: string; mimeType: string; size: number; name?: string }
interface Call { id: string; name: string; arguments: string }
type MarkdownNode = string | { tag: keyof HTMLElementTagNameMap; href?: string; start?: number; children: MarkdownNode[] };
interface Message {
  id: number; role: string; text: string; markdown: MarkdownNode[]; run?: string;
  files?: Attachment[]; calls?: Call[]; callId?: string; isError?: boolean; cutBy?: string;
}
interface PendingInput { run: string; text: string; files?: Attachment[]; hasStarted?: boolean }
interface ChatPage { messages: Message[]; pending: PendingInput[]; next: number | null }
interface DraftLine { after: number; kept: number; blocks: MarkdownNode[] }
type ChatAction =
  | { action: "send"; text: string; files: { name: string; base64: string }[] }
  | { action: "edit"; id: number; text: string; files: Attachment[] }
  | { action: "regenerate"; id: number };

interface Approval { id: string; expiresAtMs: number; request: { command: string; cwd?: string; warningText?: string; sessionKey?: string; runId?: string } }
interface DeferredCall { key: string; run: string; tool: string; arguments: string; expiresAt: number }
interface Stranger { requestId: string; channel: string; accountId: string; channelLabel: string; senderLabel: string; senderId: string; expiresAt: string }
interface Device { requestId: string; deviceId: string; displayName?: string; clientId: string; platform: string; scopes: string[]; remoteIp?: string }

type Schedule = { kind: "at"; at: string } | { kind: "every"; everyMs: number } | { kind: "cron"; expr: string; tz?: string; staggerMs?: number };
type Payload = { kind: "agentTurn"; message: string } | { kind: "systemEvent"; text: string } | { kind: "command"; argv: string[] };
interface Job {
  id: string; name: string; enabled: boolean; agentId?: string; configRevision?: string; schedule: Schedule; payload: Payload;
  delivery?: { mode: string; channel?: string; to?: string };
  state: { nextRunAtMs?: number; runningAtMs?: number; lastRunAtMs?: number; lastRunStatus?: string; lastError?: string };
}
interface JobRun { ts: number; runAtMs?: number; status?: string; summary?: string; error?: string; durationMs?: number; deliveryStatus?: string; deliveryError?: string; sessionKey?: string }
interface Heartbeat { agentId: string; everyMs?: number; nextAt?: number; last?: { ts: number; status: string; reason?: string; preview?: string } }
interface Account { accountId: string; enabled: boolean; running: boolean; connected?: boolean; lastError?: string }

/** The result of each method. */
interface Methods {
  "agents.list": { defaultId: string; agents: { id: string; name?: string }[] };
  "agents.files.get": { file: { content?: string; hash?: string } };
  "agents.files.set": unknown;
  "sessions.list": { sessions: Session[]; hasMore: boolean };
  "sessions.usage": {
    startDate: string; endDate: string; totals: Totals;
    aggregates: { daily: ({ date: string } & Totals)[]; byAgent: Share[]; byModel: Share[]; byTenant?: Share[] };
  };
  "usage.spending": { spenders: { spender: string; today: Period; thisMonth: Period }[] };
  "runs.list": { ts: number; runs: RunRow[]; next?: string };
  "runs.get": RunDetails;
  "runs.abort": unknown;
  "calls.list": DeferredCall[];
  "exec.approval.list": Approval[];
  "exec.approval.resolve": unknown;
  "channels.pairing.list": { requests: Stranger[] };
  "channels.pairing.approve": unknown;
  "channels.pairing.dismiss": unknown;
  "device.pair.list": { pending: Device[] };
  "device.pair.approve": unknown;
  "device.pair.reject": unknown;
  "cron.list": { jobs: Job[]; hasMore: boolean };
  "cron.get": Job;
  "cron.runs": { entries: JobRun[]; hasMore: boolean };
  "cron.add": Job;
  "cron.update": Job;
  "cron.remove": unknown;
  "cron.run": { reason?: string };
  "heartbeats.list": { enabled: boolean; agents: Heartbeat[] };
  "set-heartbeats": unknown;
  "wake": unknown;
  "outbox.list": Delivery[];
  "outbox.retry": unknown;
  "channels.status": { channelOrder: string[]; channelLabels: Record<string, string>; channelAccounts: Record<string, Account[]> };
}

/** The result of each of the console's own routes. */
interface Routes {
  chat: ChatPage;
  send: string;
  resolve: null;
  spending: { today: Usage; thisMonth: Usage; caps?: { daily?: Cap; monthly?: Cap } }[];
}

/** The address of a screen: `#/<screen>/<id>?<query>`. `signal` aborts when the screen is left. */
interface Visit { screen: string; id: string; query: URLSearchParams; signal: AbortSignal }

type Child = Node | string | number | false | null | undefined | Child[];
