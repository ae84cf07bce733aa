// Questions to the service. Addresses are relative, so that the page works under a path prefix.

const PATIENCE_MS = 30_000;

export const access = { key: sessionStorage.getItem("recsys key") ?? "" };

export function useKey(key) {
  access.key = key;
  sessionStorage.setItem("recsys key", key);
}

/** Gives `{answer}`, or `{error}` with the status if there is one. */
async function send({ route, query = {}, body }, signal) {
  const headers = { "Content-Type": "application/json" };
  if (access.key) headers.Authorization = `Bearer ${access.key}`;
  try {
    const response = await fetch(`v1/${route}?${new URLSearchParams(query)}`, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers,
      signal: AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]),
    });
    const answer = await response.json();
    return response.ok ? { answer } : { error: answer.detail[0].msg, status: response.status };
  } catch {
    return { error: "The server did not answer." };
  }
}

/**
 * What one part of the page wants to know, and the last answer that it got. The error stays until this very
 * question is answered. A new request cancels the last, so that a slow answer cannot overwrite a newer one.
 */
export class Question {
  answer = null;
  /** What the caller passed along with the request that got `answer`. */
  asked = null;
  error = "";
  status = null;
  #wanted = null;
  #inFlight = null;

  constructor(onSettled) {
    this.onSettled = onSettled;
  }

  get busy() {
    return this.#inFlight !== null;
  }

  /** Does nothing if the request is the same as the last. */
  async ask(request, asked) {
    if (JSON.stringify(request) === this.#wanted) return;
    this.#wanted = JSON.stringify(request);
    this.#inFlight?.abort();
    const own = (this.#inFlight = new AbortController());
    const { answer, error = "", status = null } = await send(request, own.signal);
    if (own.signal.aborted) return;
    this.#inFlight = null;
    Object.assign(this, { error, status }, answer && { answer, asked });
    this.onSettled();
  }

  /** Lets the next `ask` repeat the request. */
  expire() {
    if (!this.busy) this.#wanted = null;
  }

  drop() {
    this.#inFlight?.abort();
    this.#inFlight = this.#wanted = this.answer = this.status = null;
    this.error = "";
  }
}
