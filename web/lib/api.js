// Asks the server. Every address is relative, so the pages work wherever they are mounted.

import { queryOf } from "./route.js";

/**
 * Throws an error whose message is meant for the reader.
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {import("./route.js").Changes} parameters
 * @param {AbortSignal} [signal]
 * @returns {Promise<Answers[Name]>}
 */
export async function ask(name, parameters, signal) {
  // fetch refuses an address that holds a password, as one typed with a token does.
  const address = new URL(`api/${name}${queryOf(parameters)}`, location.origin + location.pathname);
  const method = name === "capture" ? "POST" : "GET";
  const response = await fetch(address, { method, signal }).catch((error) => {
    if (signal?.aborted) throw error;
    throw new Error("Sonde does not answer. Is it still running?");
  });
  if (!response.ok) throw new Error((await response.text()).trim() || response.statusText);
  const answer = await response.json();
  return answer.relayed ? JSON.parse(answer.relayed) : answer;
}
