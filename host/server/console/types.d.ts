// What the console reads of the admin API's answers.

type Child = Node | string | number | null | undefined | false | Child[];
/** Reads a form's field by its name. */
type Fields = (name: string) => string;
/** `item` is the skill or task that the address names, and `refresh` draws the page again. */
type Place = { agent: string; base: string; item: string; query: URLSearchParams; refresh: () => Promise<void> };
type Rules = Record<string, string[] | undefined>;
type Problem = { reason: string; message: string; fix: string };
type Agent = { name: string; default: boolean; inbound: boolean; outbound: boolean; skills: number; peers: number };
type Identity = { fingerprint: string; card_url: string; rpc_url: string };
type Card = { skills: { id: string; description: string }[] };
type Minute = { time: string; calls: number; refusals: number; total_ms: number; slowest_ms: number };
type Limits = { memory_bytes: number; timeout_ms: number };
type Skill = {
  name: string; version: string | null; description: string; digest: string; exposure: string; blocked: boolean;
  cannot_run: Record<string, string>; unusable_rules: string[];
  declared: string[]; granted: string[]; rules: Rules; needs: string[]; limits: Limits; pending: Skill | null;
};
type Inspection = {
  markdown: string | null; markdown_is_prompt: boolean;
  admissible: boolean; name: string | null; version: string | null; description: string | null; digest: string;
  files: Record<string, unknown>; packages: string[]; cannot_run: Record<string, string>;
  signer: string | null; publisher: string | null; approved_by: string | null; declared: string[]; imported: string[];
  functions: Rules; declared_rules: Rules; limits: Limits; problems: Problem[]; warnings: string[];
};
type Preview = {
  consequences: string[];
  inspection: Inspection; replaces: { digest: string; version: string | null } | null;
  differences: { wider: boolean; text: string }[];
};
type Answer = { state: string; text: string; task_id: string | null };
type Peer = {
  name: string; kind: string; enabled: boolean; scope: string[]; fingerprint: string | null; url: string | null;
  last_seen: string | null; last_error: string | null; last_error_at: string | null; token?: string;
};
type PeerCard = { name: string; description: string; protocol: string; fingerprint: string | null };
type Finding = { kind: string; severity: string; skill: string | null; peer: string | null; message: string; fix: string; waiting: boolean; older_version: string | null };
type TaskRow = { id: string; state: string; updated: string; peer: string | null; skill: string | null };
type Step = {
  at_us: number; took_us: number; count: number; event: string; denied: boolean;
  rule: string | null; reason: string | null; target: string | null; fix: string | null;
};
type Turn = { began: string; admission_us: number; run_us: number; state: string; reason?: string; detail?: string; steps?: Step[] };
type TurnOutput = { printed: string | null; errors: { event: string; detail: string }[] };
type Timeline = TaskRow & { digest: string; dialect: string; trace: string; turns: Turn[]; has_untold_turn: boolean };
type Parts = { role?: string; parts: { text?: string; url?: string; data?: unknown; filename?: string }[] };
type Task = { history?: Parts[]; artifacts?: Parts[]; status: { message?: Parts } };
type AuditRecord = Partial<Record<"actor" | "peer" | "skill" | "task" | "reason" | "state" | "rule" | "detail", string>> & {
  time: string; category: string; event: string; decision: string; count?: number;
};
