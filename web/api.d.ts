// What the server answers. The handlers are in src/ui/; only these pages use them.

interface Answers {
  session: Session;
  /** No id if the profile exists only as a window, and none was asked for. */
  capture: {
    id?: string;
    loaded_profiles: LoadedProfile[];
    warnings: string[];
    /** Of one that was cut short. */
    picture?: FlameData;
  };
  flame: FlameData & Measures & { label_keys: string[]; code_kinds: string[] };
  top: TopData;
  calls: CallsData;
  source: SourceData;
  compare: Measures & Rows<ChangeRow> & { sum: Change };
  graph: Measures & { svg?: string; problem?: string; left_out: number };
  /** An Assembly, as text. */
  instructions: { assembly: string; warnings: string[] };
  curves: CurvesData & OfHistory;
  range: { from: number; to: number } & OfHistory;
  heat: HeatData & OfHistory;
  episodes: { episodes: Episode[] } & OfHistory;
  findings: {
    warnings: string[];
    findings: {
      headline: string;
      findings: (Remark | Result)[];
      locks: LockRow[];
      lock_count: number;
    };
  };
  memory: { memory?: MemoryMoment & { peak?: MemoryMoment }; problem?: string };
  leaks: { leaks: LeakReport };
  /** A ThreadDump, as text. */
  threads: { dump: string };
  trace: TraceData;
  lanes: LanesData;
  timeline: TimelineData;
  slice: { slice?: SliceData };
}

interface Session {
  title: string;
  /** The query to open with. */
  start: string;
  has_findings: boolean;
  has_threads: boolean;
  has_trace: boolean;
  has_history: boolean;
  has_instructions: boolean;
  /** Where a folder's history ended when its profiles were loaded. */
  loaded_to: number;
  /** What a range can be asked of. The page adds this, from CurvesData. */
  ranged_profiles?: LoadedProfile[];
  warnings: string[];
  loaded_profiles: LoadedProfile[];
  /** What can be captured. Empty unless a running program is being viewed. */
  live_profiles: string[];
  /** These describe a moment, so a window of one is only its change. */
  moment_profiles: string[];
}

interface LoadedProfile {
  id: string;
  name: string;
  /** Which one of that name it is. */
  label?: string | null;
  /** Of a capture; 0 for all that was recorded until then. */
  window_ns?: number;
  role: "main" | "base" | "capture";
  sample_types: string[];
  default_type?: string;
  is_comparison?: boolean;
}

interface Measures {
  unit: string;
  /** What percentages are of. */
  total: number;
  warnings: string[];
}

interface Rows<Row> {
  rows: Row[];
  /** With those that were not sent. */
  row_count: number;
}

// The history. Times are nanoseconds from its start.

interface OfHistory {
  /** With one, the rest of the answer is void. */
  problem?: string;
  warnings: string[];
}

type CurveName =
  "cpu_ns" | "heap_bytes" | "resident_bytes" | "allocated_bytes" | "lock_ns" | "threads";

/** A sum is what the stretch gained, and a level is its value at the end. */
type CurvePoint = { from: number; to: number } & Record<CurveName, number>;

interface CurvesData {
  /** All of the history, whatever the points cover. */
  from: number;
  to: number;
  /** Each reading of the wall clock holds until the next. */
  clocks: [at: number, unix_ms: number][];
  profiles: LoadedProfile[];
  is_growing?: boolean;
  points: CurvePoint[];
}

interface HeatData {
  from: number;
  to: number;
  /** Earlier samples have lost their own times. */
  detail_from: number;
  /** The CPU time in each 20 ms. */
  cells: number[];
}

interface Episode {
  from: number;
  to: number;
  text: string;
  /** Where it shows best. */
  profile: string;
}

// Profiles

interface Origin {
  file: string;
  line: number;
  library: string;
  code: "program" | "library" | "system" | "kernel" | "python" | "generated";
  /** What a filter must match, unless that is the name. "" if nothing can. */
  filter_text: string | null;
}

interface Frame extends Partial<Origin> {
  /** A hash of the name. */
  key: string;
  kind: "root" | "label" | "function";
  name: string;
  inlined?: boolean;
  match?: boolean;
}

interface FlameData {
  unit: string;
  total: number;
  frames: Frame[];
  /** Each before its children. See Box in flame/tree.js. */
  boxes: [
    depth: number,
    frame: number,
    start: number,
    width: number,
    narrow: number,
    value: number,
    self: number,
    base: number,
    noise: 0 | 1,
  ][];
  compared: boolean;
  /** Whether any box was too narrow to send. */
  trimmed: boolean;
  /** The width of the zoomed box's samples that the search finds. */
  matched?: number;
  matched_at_least?: boolean;
}

interface StandalonePage {
  title: string;
  notes: string[];
  opens_inverted: boolean;
  unit: string;
  upright: FlameData;
  inverted: FlameData;
}

interface FunctionRow extends Origin {
  name: string;
  flat: number;
  cum: number;
  inlined: boolean;
}

interface TopData extends Measures, Rows<FunctionRow> {}

interface CallRow {
  name: string;
  value: number;
  inlined: boolean;
}

interface CallsData extends Measures {
  /** Without it there are no callers and callees either. */
  function?: FunctionRow;
  callers: Rows<CallRow>;
  callees: Rows<CallRow>;
}

interface SourceLine {
  line: number;
  flat: number;
  cum: number;
  text: string | null;
}

interface SourceFile {
  path: string;
  problem: string | null;
  lines: SourceLine[];
}

interface SourceData extends Measures {
  function?: FunctionRow;
  files: SourceFile[];
}

interface Instruction {
  address: number;
  text: string;
  target: string | null;
  file: string | null;
  line: number;
  flat: number;
  cum: number;
}

/** As `sonde disasm --format json` gives it. */
interface Assembly {
  rows: { name: string; instructions: Instruction[] }[];
}

interface Change {
  base: number;
  value: number;
  is_noise: boolean;
}

interface ChangeRow {
  name: string;
  flat: Change;
  cum: Change;
}

// Findings

interface FindingRow {
  name: string;
  caller: string | null;
  skips_frames: boolean;
  reason: string | null;
  flat: number;
}

interface Remark {
  id: string;
  level: "alert" | "note";
  title: string;
  text: string;
}

interface Result extends Omit<Remark, "level"> {
  level: "result";
  profile: string;
  sample_type: string;
  unit: string;
  total: number;
  rows: FindingRow[];
}

interface LockRow {
  name: string;
  delay_ns: number;
  contentions: number;
  holders_ns: number;
  holders: FindingRow[];
  waiters_ns: number;
  waiters: FindingRow[];
}

// Memory, as `sonde memory` and `sonde leaks` give it with --format json.

interface MemoryRow {
  name: string;
  caller: string | null;
  bytes: number;
}

interface MemoryPart {
  id: string;
  about: string;
  bytes: number;
  rows: MemoryRow[];
}

interface MemoryMoment {
  resident_bytes: number;
  parts: MemoryPart[];
  at_ns: number;
  processes: number;
  allocators: { text: string | null }[];
  notes: string[];
}

interface LeakAmount {
  objects: number;
  bytes: number;
}

/** An owner, or a reason to be undecided. */
interface LeakGroup extends LeakAmount {
  name?: string;
  kind?: string;
  thread?: string | null;
  reason?: string;
  paths: (LeakAmount & { path: string[]; allocated_by: string | null })[];
}

interface LeakReport {
  paused_ns: number;
  lost: LeakAmount & {
    sites: (LeakAmount & { type: string | null; allocated_by: string | null })[];
  };
  kept: LeakAmount & { owners: LeakGroup[] };
  undecided: LeakAmount & { reasons: LeakGroup[] };
  notes: string[];
}

// Thread dumps

interface DumpedThread extends ThreadName {
  pid: number;
  process: string;
  kind: "thread" | "fiber";
  state: string;
  waited_ns: number | null;
  detail: string | null;
  labels: Record<string, string>;
  stack: StackFrame[];
  stack_is_sample: boolean;
  created_by: number | null;
  creator_stack: StackFrame[];
}

interface Cycle {
  confirmed: boolean;
  summary: string;
  /** Indexes into the dump's. */
  threads: number[];
}

interface ThreadDump {
  ended: boolean;
  notes: string[];
  deadlocks: Cycle[];
  stalls?: Cycle[];
  threads: DumpedThread[];
}

// Traces. Times are nanoseconds since the trace began.

interface StackFrame {
  function: string;
  file?: string;
  line?: number;
  object?: string;
  inlined?: boolean;
}

interface ThreadName {
  id: number;
  name: string;
}

interface StateTimes {
  total_ns: number;
  exec_ns: number;
  sched_wait_ns: number;
  io_ns: number;
  block_ns: number;
  sleep_ns: number;
  syscall_ns: number;
  unknown_ns: number;
  gc_ns: number;
  sweep_ns: number;
}

interface TraceGroup extends StateTimes {
  index: number;
  start_function: string;
  count: number;
}

interface TraceThread extends StateTimes, ThreadName {}

interface Stretch {
  thread: ThreadName;
  start: number;
  end: number;
  /** "busy", a wait's reason, or a region's name. */
  what: string;
  stack: StackFrame[];
}

interface TraceData {
  duration_ns: number;
  event_count: number;
  lost_events: number;
  warnings: string[];
  groups: TraceGroup[];
  /** Of the group that was asked for. */
  threads: TraceThread[];
  slowest: { busy: Stretch[]; waits: Stretch[]; regions: Stretch[] };
}

interface SliceData extends Stretch {
  waker?: ThreadName;
  woken: number;
}

interface TraceLane extends ThreadName {
  start_function: string;
  created_ns: number;
  ended_ns: number;
  /** Steps of waking from the chosen thread. */
  depth: number;
}

interface LanesData {
  duration_ns: number;
  warnings: string[];
  lanes: TraceLane[];
  /** The others are there only because the critical path crosses them. */
  chosen_count: number;
}

/** `shares` are percentages by state. `merged` slices were too narrow to tell apart; 0 is a wait. */
type Slice = [start: number, end: number, caption: string, merged: number, ...shares: number[]];

interface Mark {
  kind: "gc" | "sweep" | "region" | "log";
  start: number;
  end: number;
  depth: number;
  text: string;
}

interface LaneData {
  id: number;
  slices: Slice[];
  arrows: [waker: number, sent: number, received: number][];
  marks: Mark[];
  /** Its parts of the critical path. */
  path: [start: number, end: number][];
}

interface TimelineData {
  from: number;
  to: number;
  /** The width of a column, which holds about one slice. */
  resolution: number;
  lanes: LaneData[];
  gc: Mark[];
  heap: [time: number, bytes: number][];
  heap_peak: number;
}
