// Requests to the job.

import { parseExactly } from "./json.js";

/** It leaves out a user and password in the page's address, which `fetch` refuses. */
const BASE = location.origin + location.pathname;

/**
 * @typedef {object} Options
 * @property {string} [method]
 * @property {object} [body]
 * @property {boolean} [isExact] Whether the reply has users' values, which is slower to parse.
 * @property {number} [patience] In milliseconds.
 */

/**
 * @template T
 * @param {string} path
 * @param {Options} [options]
 * @returns {Promise<Answer<T>>}
 */
export async function request(path, { method, body, isExact, patience = 15_000 } = {}) {
  let response;
  let text;
  try {
    response = await fetch(new URL(path, BASE), {
      method,
      body: body && JSON.stringify(body),
      headers: body && { "Content-Type": "application/json" },
      cache: "no-store",
      signal: AbortSignal.timeout(patience),
    });
    text = await response.text();
  } catch (error) {
    const isLate = error instanceof DOMException && error.name === "TimeoutError";
    return { error: isLate ? `no answer within ${patience / 1000} s` : "the connection failed" };
  }

  const unexpected = { error: `an unexpected reply, with status ${response.status}` };
  try {
    const value = (isExact ? parseExactly : JSON.parse)(text || "{}");
    return response.ok ? { value } : { error: value.errors.join("\n") };
  } catch {
    return unexpected;
  }
}

/**
 * Takes a savepoint or stops the job, and waits until that is done.
 * @param {string} job Its id.
 * @param {"savepoints" | "stop"} route
 * @param {object} body
 * @returns {Promise<Answer<string | null>>} Where the savepoint is.
 */
export async function save(job, route, body) {
  /** @type {Answer<{ "request-id": string }>} */
  const accepted = await request(`jobs/${job}/${route}`, { method: "POST", body });
  if (!accepted.value) return { error: accepted.error };

  for (let misses = 0; ; await new Promise((wake) => setTimeout(wake, 300))) {
    /** @type {Answer<{ status: { id: string }, operation: { location?: string, "failure-cause"?: { "stack-trace": string } } }>} */
    const { value, error } = await request(
      `jobs/${job}/savepoints/${accepted.value["request-id"]}`,
    );
    misses = value ? 0 : misses + 1;
    if (misses === 5)
      return { error: `the job took the request, but its outcome is unknown: ${error}` };
    if (value?.status.id === "COMPLETED") {
      const cause = value.operation["failure-cause"];
      return cause ? { error: cause["stack-trace"] } : { value: value.operation.location || null };
    }
  }
}
