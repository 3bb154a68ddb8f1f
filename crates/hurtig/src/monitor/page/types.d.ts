// What the server sends. `monitor/status.rs` says what each field means.

type Json = null | boolean | number | bigint | string | Json[] | { [name: string]: Json };
type Child = import("preact").ComponentChildren;

type JobState =
  "INITIALIZING" | "RUNNING" | "RESTARTING" | "CANCELLING" | "CANCELED" | "FAILED" | "FINISHED";

interface Status {
  id: string;
  name: string;
  state: JobState;
  entered: Partial<Record<JobState, number>>;
  now: number;
  restarts: number;
  is_bounded: boolean;
  progress: number | null;
  concerns: Concern[];
  processes: { host: string; workers: number; heard_at: number | null }[];
  stages: Stage[];
  bottleneck: string | null;
  watermark_holders: { source: string; split: string; watermark: number | null }[];
  checkpoints: Checkpoints;
  failures: { at: number; kind: string; operator: string | null; message: string }[];
  failure_count: number;
}

interface Concern {
  is_blocking: boolean;
  text: string;
  operator: string | null;
}

interface Stage {
  id: string;
  name: string;
  inputs: Input[];
  operators: Operator[];
  instances: StageInstance[];
}

interface Input {
  stage: number;
  operator: string;
  port: number;
  strategy: string;
  has_event_time: boolean;
  holds_watermark: boolean;
}

interface StageInstance {
  process: number;
  is_finished: boolean;
  busy: Tally;
  back_pressured: Tally;
  idle: Tally;
  inputs: { watermark: number | null; is_active: boolean }[];
}

interface Operator {
  id: string;
  name: string;
  kind: "source" | "function" | "sink";
  takes_dead_letters: boolean;
  is_keyed: boolean;
  has_broadcast_state: boolean;
  has_event_time: boolean;
  state_bytes: number | null;
  heavy_keys: { key: string; share: number; instance: number }[];
  instances: OperatorInstance[];
}

interface OperatorInstance {
  busy: Tally;
  records_in: Tally;
  records_out: Tally;
  fired_timers: Tally;
  late_records: number;
  future_records: number;
  late_set_aside: number;
  dead_letters: number;
  input_watermark: number | null;
  output_watermark: number | null;
  emit_lag: number | null;
  quiet_for: number;
  keys_in_memory: number;
  metrics: Metric[];
}

interface Metric {
  name: string;
  instance: number;
  labels: Record<string, string>;
  groups: string[];
  kind: "Counter" | "Gauge" | "FloatGauge" | "Histogram";
  value: number;
  /** It is also `null` if it is not finite. */
  float: number | null;
  /** The quantiles are 0.5, 0.75, 0.9, 0.95, 0.98, 0.99 and 0.999. */
  distribution: { max: number; quantiles: number[] } | null;
}

interface Tally {
  total: number;
  per_second: number;
}

interface Checkpoints {
  completed: number;
  failed: number;
  durations: Summary;
  written_bytes: Summary;
  latest_completed: Checkpoint | null;
  latest_savepoint: Checkpoint | null;
  latest_failed: Checkpoint | null;
  latest_restore: { id: number; at: number; is_savepoint: boolean; path: string } | null;
  history: Checkpoint[];
}

interface Summary {
  min: number;
  max: number;
  sum: number;
}

interface Checkpoint {
  id: number;
  is_savepoint: boolean;
  step: "snapshotting" | "writing" | "committing" | "completed" | "failed";
  started: number;
  duration: number;
  state_bytes: number;
  written_bytes: number;
  path: string | null;
  is_discarded: boolean;
  failure: string | null;
}

interface Point {
  at: number;
  read: number;
  written: number;
  watermark_lag: number | null;
  pending_records: number | null;
}

interface Accumulator {
  name: string;
  kind: string;
  json: string;
  is_truncated: boolean;
}

interface Config {
  settings: Record<string, string>;
  savepoint_dir: string | null;
  has_state_dir: boolean;
}

interface KeyState {
  key: Json;
  instance: number;
  states: { name: string; kind: string; value: Json; omitted: number }[];
  timers: { domain: string; time: number | bigint; window?: (number | bigint)[] }[];
  omitted_timers: number;
}

interface BroadcastStates {
  states: { name: string; entries: [Json, Json][]; omitted: number }[];
}

/** What a request has given, or why it has given nothing. */
type Answer<T> = { value: T; error?: undefined } | { value?: undefined; error: string };
