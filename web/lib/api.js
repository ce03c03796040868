// Asks the server. Every address is relative, so the pages work wherever they are mounted.

import { queryOf } from "./route.js";

const KEPT_ANSWERS = 48;
/** Their callers must learn of a failure, or they are too many to keep. */
const NEVER_KEPT = ["session", "capture", "curves", "episodes", "timeline"];

/** @type {Map<string, any>} By address, the last used last. They outlast the program. */
const keptAnswers = new Map();
/** @type {WeakMap<object, Date>} */
const answerTimes = new WeakMap();
let whyKept = "";

/** Why an earlier answer has stood in for a new one since the last call; or "". */
export function takeStaleness() {
  const reason = whyKept;
  whyKept = "";
  return reason;
}

/** @param {object} answer */
export function answeredAt(answer) {
  return answerTimes.get(answer) ?? new Date();
}

/** @param {unknown} error */
export function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {string} path
 * @param {RequestInit} how
 */
async function fetchAnswer(path, how) {
  // fetch refuses an address that holds a password, as one typed with a token does.
  const address = new URL(path, location.origin + location.pathname);
  const response = await fetch(address, how).catch(() => undefined);
  how.signal?.throwIfAborted();
  // Sonde's own errors are plain text. Any other is a proxy's.
  const isOwn = response?.ok || response?.headers.get("Content-Type")?.startsWith("text/plain");
  if (!response || !isOwn)
    throw new Error("Sonde does not answer. It ends with its program, or when it is stopped.");
  if (!response.ok) throw new Error((await response.text()).trim() || response.statusText);
  const answer = await response.json();
  return answer.relayed ? JSON.parse(answer.relayed) : answer;
}

/**
 * Throws an error whose message is meant for the reader.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {import("./route.js").Changes} parameters
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Name]>}
 */
export async function ask(name, parameters, signal) {
  const path = `api/${name}${queryOf(parameters)}`;
  const method = name === "capture" ? "POST" : "GET";
  const answer = await fetchAnswer(path, { method, signal }).catch((error) => {
    if (signal?.aborted || !keptAnswers.has(path)) throw error;
    whyKept = messageOf(error);
    return keptAnswers.get(path);
  });
  answerTimes.set(answer, answeredAt(answer));
  keptAnswers.delete(path);
  if (!NEVER_KEPT.includes(name)) keptAnswers.set(path, answer);
  if (keptAnswers.size > KEPT_ANSWERS) keptAnswers.delete([...keptAnswers.keys()][0]);
  signal?.throwIfAborted();
  return answer;
}
